package server

import (
	_ "embed"
	"io"

	"github.com/statemill/statemill/internal/server/auth"
)

// openAPI is written by `make golden`, from the table in openapi_test.go and the types of package api.
//
//go:embed openapi.json
var openAPI string

func (s *Server) descriptionRoutes() []route {
	return []route{{"GET /v1/openapi.json", auth.AnyToken, func(x *call) error {
		_, err := io.WriteString(x, openAPI)
		return err
	}}}
}
