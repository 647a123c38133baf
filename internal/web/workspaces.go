package web

import (
	"context"
	"strings"

	"github.com/statemill/statemill/internal/api"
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
	filter := strings.ToLower(data.Filter)
	after, _ := events.ParseWorkspace(r.Query.Get("after")) // With none, it starts from the first.
	matching := s.Status.Workspaces(ctx, after, func(ws events.Workspace) bool {
		return r.Scope.Match(ws) && strings.Contains(strings.ToLower(ws.String()), filter)
	})
	page, err := api.ReadPage(matching, pageSize, func(ws api.Workspace) string { return ws.Name.String() })
	data.Rows, data.Pager = page.Items, newPager(r, page.Next, "First", "Next")
	return Page{template: "workspaces", Title: "Workspaces", Section: "workspaces", Data: data}, err
}
