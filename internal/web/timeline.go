package web

import (
	"context"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api"
)

type timeline struct {
	api.Workspace
	Rows  []timelineRow
	Chart chart
	Pager pager
}

type timelineRow struct {
	api.Version
	// Growth is the change in the number of instances, with its sign, or "".
	Growth string
}

// Counted reports whether the version's number of instances is known.
func (r timelineRow) Counted() bool { return r.Render.Status == api.Rendered }

// Shrank reports whether the version has fewer instances than the one before.
func (r timelineRow) Shrank() bool { return strings.HasPrefix(r.Growth, "-") }

// DiffPath leads to what the version changed.
func (r timelineRow) DiffPath() string { return timelinePath(r.Workspace) + "/diff?to=" + r.ID }

// Timeline shows a workspace's versions, newest first.
func (s *Site) Timeline(ctx context.Context, r Request) (Page, error) {
	described, err := s.Status.Workspace(ctx, r.Workspace)
	if err != nil {
		return Page{}, err
	}
	if described.Latest == nil {
		return Page{}, api.NotFound("%s has no versions", r.Workspace)
	}
	view, err := s.Status.View(ctx, r.Workspace)
	if err != nil {
		return Page{}, err
	}
	data, next := timeline{Workspace: described}, ""
	for version, err := range view.Versions(ctx, r.Query.Get("after")) {
		row := timelineRow{Version: version}
		if err != nil {
			return Page{}, err
		}
		if len(data.Rows) > 0 {
			newer := &data.Rows[len(data.Rows)-1]
			if growth := newer.Render.Resources - row.Render.Resources; growth != 0 && newer.Counted() && row.Counted() {
				newer.Growth = fmt.Sprintf("%+d", growth)
			}
			if len(data.Rows) == pageSize {
				next = newer.Position
				break
			}
		}
		data.Rows = append(data.Rows, row)
	}
	data.Chart, data.Pager = newChart(data.Rows), newPager(r, next, "Newest", "Older")
	return Page{template: "timeline", Title: r.Workspace.String(), Section: "workspaces", Data: data}, nil
}
