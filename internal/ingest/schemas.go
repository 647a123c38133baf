package ingest

import (
	"errors"
	"net/http"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/pkg/schemacache"
)

// The AWS provider's schemas take 19 MB.
const maxSchemaSize = 256 << 20

func (s *Server) schemaRoutes() []route {
	return []route{
		{"GET /v1/schemas", auth.List, s.listSchemas},
		{"POST /v1/schemas", auth.Schemas, s.importSchemas},
	}
}

func (s *Server) listSchemas(x *exchange) error {
	entries, err := s.Schemas.List(x.ctx)
	if err != nil {
		return err
	}
	return replyEntries(x, entries)
}

func replyEntries(x *exchange, entries []schemacache.Entry) error {
	return x.reply(http.StatusOK, api.Page[schemacache.Entry]{Items: append([]schemacache.Entry{}, entries...)})
}

// pins reads the request's pin=ADDRESS=VERSION parameters.
func (x *exchange) pins() schemacache.Pins {
	pins := schemacache.Pins{}
	for _, pin := range x.r.URL.Query()["pin"] {
		address, version, _ := strings.Cut(pin, "=")
		pins[address] = version
	}
	return pins
}

func (s *Server) importSchemas(x *exchange) (err error) {
	opts := schemacache.ImportOptions{Pins: x.pins(), Source: x.query("source")}
	if opts.Replace, err = x.flag("replace"); err != nil {
		return err
	}
	if opts.Unversioned, err = x.flag("unversioned"); err != nil {
		return err
	}
	dump, err := x.readAll(maxSchemaSize)
	if err != nil {
		return err
	}
	entries, err := s.Schemas.Import(x.ctx, dump, opts)
	switch {
	case errors.Is(err, schemacache.ErrInvalid):
		return badRequest("%v", err)
	case errors.Is(err, schemacache.ErrConflict):
		return fail(http.StatusConflict, "schema_conflict", "%v", err)
	case err != nil:
		return err
	}
	return replyEntries(x, entries)
}
