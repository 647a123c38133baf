package web

import (
	"context"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/status"
	"github.com/statemill/statemill/pkg/events"
)

type overview struct {
	Status api.Status
	// Held is the first workspaces that are not publishing, and MoreHeld counts the rest.
	Held     []api.Workspace
	MoreHeld int
	Failures []api.Failure
	Pager    pager
}

// Overview shows the backlog, and what is stuck or failed.
func (s *Site) Overview(ctx context.Context, r Request) (Page, error) {
	var data overview
	var err error
	if data.Status, err = s.Status.Pipeline(ctx); err != nil {
		return Page{}, err
	}
	for ws, err := range parallel.FlatMap(ctx, concurrency, s.Catalog.Workspaces(ctx, events.Workspace{}), func(ctx context.Context, ws events.Workspace) ([]api.Workspace, error) {
		if !r.Scope.Match(ws) {
			return nil, nil
		}
		return s.ifHeld(ctx, ws)
	}) {
		switch {
		case err != nil:
			return Page{}, err
		case len(data.Held) < pageSize:
			data.Held = append(data.Held, ws)
		default:
			data.MoreHeld++
		}
	}
	failures, err := api.ReadPage(s.Status.Failures(ctx, r.Scope, r.Query.Get("after")), pageSize, func(f api.Failure) string { return f.ID })
	data.Failures, data.Pager = failures.Items, newPager(r, failures.Next, "First", "More")
	return Page{template: "overview", Title: "Overview", Section: "overview", Data: data}, err
}

// ifHeld costs one read for a workspace that is not held, as most are not.
func (s *Site) ifHeld(ctx context.Context, ws events.Workspace) ([]api.Workspace, error) {
	cursor, _, err := s.Ledger.Cursor(ws).Get(ctx)
	if err != nil || cursor.Hold == nil {
		return nil, err
	}
	described, err := s.Status.Workspace(ctx, ws)
	if described.Hold == nil {
		return nil, err
	}
	return []api.Workspace{described}, err
}

// Schemas shows the schemas that stored versions lack.
func (s *Site) Schemas(ctx context.Context, r Request) (Page, error) {
	missing, err := status.MissingSchemas(ctx, s.Catalog, r.Scope)
	return Page{template: "schemas", Title: "Missing schemas", Section: "schemas", Data: missing}, err
}
