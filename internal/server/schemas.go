package server

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	// The AWS provider's schemas take 19 MB.
	maxSchemaSize = 256 << 20
	// Pins are copied into the ledger with every version. This is room for several hundred.
	maxPinsSize = 32 << 10
)

func (s *Server) schemaRoutes() []route {
	return []route{
		{"GET /v1/schemas", auth.List, s.listSchemas},
		{"POST /v1/schemas", auth.Schemas, s.importSchemas},
		{"GET /v1/schemas/missing", auth.List, s.listMissing},
		{"GET /v1/schemas/wants", auth.List, s.listWants},
		{"POST /v1/schemas/fits", auth.Schemas, s.fitState},
		{"GET " + versionPath + "/fits", auth.Schemas, s.withVersion(s.fitVersion)},
		{"POST " + versionPath + "/rerender", auth.Write, s.withVersion(s.rerender)},
		{"GET " + workspacePath + "/pins", auth.List, s.getPins},
		{"PUT " + workspacePath + "/pins", auth.Schemas, s.setPins},
	}
}

func (s *Server) listSchemas(x *exchange) error {
	entries, err := s.Schemas.List(x.ctx)
	if err != nil {
		return err
	}
	return replyAll(x, entries)
}

// replyAll answers with a listing that is short enough for one page.
func replyAll[T any](x *exchange, items []T) error {
	return x.reply(http.StatusOK, api.Page[T]{Items: append([]T{}, items...)})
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
	return replyAll(x, entries)
}

func (s *Server) listMissing(x *exchange) error {
	missing, err := s.Catalog.MissingSchemas(x.ctx, x.grant.Workspaces)
	if err != nil {
		return err
	}
	return replyAll(x, missing)
}

func (s *Server) listWants(x *exchange) error {
	return replyPage(x, s.Catalog.Wants(x.ctx, "", x.query("after")), catalog.Want.Position, func(w catalog.Want) (*catalog.Want, error) {
		if !x.grant.Workspaces.Match(w.Workspace) {
			return nil, nil
		}
		if v, err := s.Catalog.Wanter(x.ctx, w); v == nil {
			return nil, err
		}
		return &w, nil
	})
}

// fitVersion lets a search run without the state, so the job that runs providers never holds a secret.
func (s *Server) fitVersion(x *exchange, v catalog.Version) error {
	state, err := s.Catalog.ReadRaw(x.ctx, v)
	if err != nil {
		return err
	}
	return s.replyFits(x, state)
}

func (s *Server) fitState(x *exchange) error {
	state, err := x.readAll(s.Intake.MaxSize())
	if err != nil {
		return err
	}
	return s.replyFits(x, state)
}

func (s *Server) replyFits(x *exchange, state []byte) error {
	fits, err := s.Schemas.Fits(x.ctx, state, x.pins())
	if refusal, refused := errors.AsType[*jsonstate.Error](err); refused {
		return fail(http.StatusUnprocessableEntity, refusal.Code, "%v", refusal)
	}
	switch {
	case errors.Is(err, schemacache.ErrInvalid):
		return badRequest("%v", err)
	case err != nil:
		return err
	}
	return replyAll(x, fits)
}

func (s *Server) rerender(x *exchange, v catalog.Version) error {
	bulk, err := x.flag("bulk")
	if err != nil {
		return err
	}
	queue := ledger.Recent
	if bulk {
		queue = ledger.Bulk
	}
	if err := s.Ledger.Enqueue(x.ctx, queue, v); err != nil {
		return err
	}
	return x.done()
}

func (s *Server) getPins(x *exchange) error {
	pins, err := s.Catalog.Pins(x.ctx, x.ws)
	if err != nil {
		return err
	}
	if pins == nil {
		pins = map[string]string{}
	}
	return x.reply(http.StatusOK, pins)
}

func (s *Server) setPins(x *exchange) error {
	body, err := x.readAll(maxPinsSize)
	if err != nil {
		return err
	}
	var pins schemacache.Pins
	if json.Unmarshal(body, &pins) != nil || pins == nil {
		return badRequest(`pins are a JSON object such as {"hashicorp/aws":"6.46.0"}`)
	}
	if pins, err = pins.Normalize(); err != nil {
		return badRequest("%v", err)
	}
	if err := s.Catalog.SetPins(x.ctx, x.ws, pins); err != nil {
		return err
	}
	return x.reply(http.StatusOK, pins)
}
