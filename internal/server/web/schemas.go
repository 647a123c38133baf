package web

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
)

type missingSchemas struct {
	Rows []api.MissingSchema
	// Command fetches them. It is empty if none can be fetched.
	Command string
}

// fetchable matches an address that needs no quoting in a command, and is no pattern. Anyone who writes a state chooses its addresses.
var fetchable = regexp.MustCompile(`^[a-z0-9][a-z0-9._:/-]*$`)

func (s *Site) missingSchemas(ctx context.Context, r Request) (data missingSchemas, err error) {
	data.Rows, err = s.Reader.MissingSchemas(ctx, r.Scope)
	var allowed []string
	for _, m := range data.Rows {
		if fetchable.MatchString(m.Provider) && !strings.HasPrefix(m.Provider, "terraform.io/builtin/") {
			allowed = append(allowed, m.Provider)
		}
	}
	if allowed != nil {
		data.Command = api.FetchMissingCommand + " --server " + r.ServerURL + " --allow " + strings.Join(slices.Compact(allowed), ",")
	}
	return data, err
}

// Schemas shows the schemas that stored versions lack.
func (s *Site) Schemas(ctx context.Context, r Request) (Page, error) {
	data, err := s.missingSchemas(ctx, r)
	return Page{template: "schemas", Title: "Missing schemas", Section: "schemas", Data: data}, err
}
