package web

import (
	"context"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/inventory"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/events"
)

type workspaces struct {
	Filter string
	// Use is what the workspaces must use, if anything.
	Use        *inventory.Use
	Incomplete []string
	Rows       []api.Workspace
	// Guesses is the rows that may use another version of the provider.
	Guesses   []inventory.Guess
	Pager     pager
	ServerURL string
}

// Workspaces lists those whose names contain the parameter q, and that use what the parameters of usePath name.
func (s *Site) Workspaces(ctx context.Context, r Request) (Page, error) {
	if err := s.requireLedger(); err != nil {
		return Page{}, err
	}
	data := workspaces{Filter: strings.TrimSpace(r.Query.Get("q")), Use: parseUse(r.Query), ServerURL: r.ServerURL}
	after, _ := events.ParseWorkspace(r.Query.Get("after")) // With none, it starts from the first.
	match := func(ws events.Workspace) bool {
		return r.Scope.Match(ws) && containsFold(ws.String(), data.Filter) && (after == events.Workspace{} || catalog.CompareWorkspaces(ws, after) > 0)
	}
	var names []events.Workspace
	var err error
	if data.Use == nil {
		names, err = s.Reader.Names(ctx, match)
	} else {
		var usage inventory.Usage
		usage, err = s.Reader.Usage(ctx, r.Scope, data.Use)
		names, data.Incomplete = slices.DeleteFunc(usage.Workspaces, func(ws events.Workspace) bool { return !match(ws) }), usage.Incomplete
		slices.SortFunc(names, catalog.CompareWorkspaces)
		data.Guesses = usage.Guesses
	}
	if err != nil {
		return Page{}, err
	}
	page, err := s.describeFirst(ctx, pageSize, names)
	data.Rows, data.Pager = page.Items, newPager(r, page.Next, "First", "Next")
	data.Guesses = slices.DeleteFunc(data.Guesses, func(g inventory.Guess) bool {
		return !slices.ContainsFunc(data.Rows, func(row api.Workspace) bool { return row.Name == g.Workspace })
	})
	slices.SortFunc(data.Guesses, func(a, b inventory.Guess) int { return catalog.CompareWorkspaces(a.Workspace, b.Workspace) })
	return Page{template: "workspaces", Title: "Workspaces", Section: "workspaces", Data: data}, err
}

func (s *Site) describeFirst(ctx context.Context, limit int, names []events.Workspace) (api.Page[api.Workspace], error) {
	return api.ReadPage(s.Reader.Each(ctx, names), limit, func(ws api.Workspace) string { return ws.Name.String() })
}
