package web

import (
	"context"

	"github.com/statemill/statemill/internal/api"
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
	if data.Status, err = s.Status.Pipeline(ctx, r.Scope); err != nil {
		return Page{}, err
	}
	holds, err := s.Ledger.Holds().Read(ctx)
	if err != nil {
		return Page{}, err
	}
	isHeld := func(ws events.Workspace) bool { return holds[ws].Reason != "" && r.Scope.Match(ws) }
	for ws, err := range s.Status.Workspaces(ctx, events.Workspace{}, isHeld) {
		switch {
		case err != nil:
			return Page{}, err
		case ws.Hold == nil: // No publisher covers it any more.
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

// Schemas shows the schemas that stored versions lack.
func (s *Site) Schemas(ctx context.Context, r Request) (Page, error) {
	missing, err := status.MissingSchemas(ctx, s.Catalog, r.Scope)
	return Page{template: "schemas", Title: "Missing schemas", Section: "schemas", Data: missing}, err
}
