package web

import (
	"context"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/pkg/events"
)

type workspaces struct {
	Filter string
	Rows   []api.Workspace
	Pager  pager
}

// Workspaces lists the workspaces whose names contain the parameter q.
func (s *Site) Workspaces(ctx context.Context, r Request) (Page, error) {
	data := workspaces{Filter: strings.TrimSpace(r.Query.Get("q"))}
	filter, next := strings.ToLower(data.Filter), ""
	after, _ := events.ParseWorkspace(r.Query.Get("after")) // With none, it starts from the first.
	for ws, err := range parallel.FlatMap(ctx, width, s.Catalog.Workspaces(ctx, after), func(ctx context.Context, ws events.Workspace) ([]api.Workspace, error) {
		if !r.Scope.Match(ws) || !strings.Contains(strings.ToLower(ws.String()), filter) {
			return nil, nil
		}
		described, err := s.Status.Workspace(ctx, ws)
		if described.Latest == nil {
			return nil, err
		}
		return []api.Workspace{described}, err
	}) {
		if err != nil {
			return Page{}, err
		}
		if len(data.Rows) == pageSize {
			next = data.Rows[pageSize-1].Name.String()
			break
		}
		data.Rows = append(data.Rows, ws)
	}
	data.Pager = newPager(r, next, "First", "Next")
	return Page{template: "workspaces", Title: "Workspaces", Section: "workspaces", Data: data}, nil
}
