package web

import "context"

// Schemas shows the schemas that stored versions lack.
func (s *Site) Schemas(ctx context.Context, r Request) (Page, error) {
	missing, err := s.Reader.MissingSchemas(ctx, r.Scope)
	return Page{template: "schemas", Title: "Missing schemas", Section: "schemas", Data: missing}, err
}
