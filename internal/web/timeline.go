package web

import (
	"context"
	"fmt"
	"slices"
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

func (r *timelineRow) compareWith(before timelineRow) {
	if growth := r.Render.Resources - before.Render.Resources; growth != 0 && r.Counted() && before.Counted() {
		r.Growth = fmt.Sprintf("%+d", growth)
	}
}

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
	// newer is the last row that is on the line. The listing goes past the page's end to find the version before it.
	newer := -1
	for version, err := range view.Versions(ctx, r.Query.Get("after")) {
		if err != nil {
			return Page{}, err
		}
		row := timelineRow{Version: version}
		if newer >= 0 && !row.Aside {
			data.Rows[newer].compareWith(row)
		}
		if len(data.Rows) == pageSize {
			next = data.Rows[pageSize-1].Position
			if !row.Aside || newer < 0 {
				break
			}
			continue
		}
		if !row.Aside {
			newer = len(data.Rows)
		}
		data.Rows = append(data.Rows, row)
	}
	line := slices.DeleteFunc(slices.Clone(data.Rows), func(row timelineRow) bool { return row.Aside })
	data.Chart, data.Pager = newChart(line), newPager(r, next, "Newest", "Older")
	return Page{template: "timeline", Title: r.Workspace.String(), Section: "workspaces", Data: data}, nil
}
