package web

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/events"
)

type timeline struct {
	heading
	Rows  []timelineRow
	Chart chart
	// Uncounted is the number of rows whose changes could not be counted in time.
	Uncounted int
	Pager     pager
}

type timelineRow struct {
	api.Version
	// Growth is the change in the number of instances, with its sign, or "".
	Growth string
	// Counts compares it with the last readable version before it, if that is known.
	Counts *api.Counts
}

// Comparable reports whether the version can be read, as far as is known.
func (r timelineRow) Comparable() bool { return r.Counted() || r.Render.Pending() && !r.Encrypted }

// Counted reports whether the version's number of instances is known.
func (r timelineRow) Counted() bool { return r.Render.Status == api.Rendered }

// Shrank reports whether the version has fewer instances than the one before.
func (r timelineRow) Shrank() bool { return strings.HasPrefix(r.Growth, "-") }

func (r *timelineRow) compareWith(before timelineRow) {
	if growth := r.Render.Resources - before.Render.Resources; growth != 0 && r.Counted() && before.Counted() {
		r.Growth = fmt.Sprintf("%+d", growth)
	}
}

// Timeline shows a workspace's versions, newest first.
func (s *Site) Timeline(ctx context.Context, r Request) (Page, error) {
	head, err := s.heading(ctx, r.Workspace, "versions")
	if err != nil {
		return Page{}, err
	}
	view, err := s.Status.View(ctx, r.Workspace)
	if err != nil {
		return Page{}, err
	}
	data, next := timeline{heading: head}, ""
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
	data.Uncounted, err = s.countChanges(ctx, r.Workspace, data.Rows)
	return data.page("timeline", "Versions of ", data), err
}

// countTimeout limits the time spent on comparing versions that the index has not compared.
const countTimeout = time.Second

func (s *Site) countChanges(ctx context.Context, ws events.Workspace, rows []timelineRow) (uncounted int, _ error) {
	known := s.Index.Counts(ctx, ws)
	var unknown []*timelineRow
	for n := range rows {
		if row := &rows[n]; !row.Aside && row.Comparable() {
			if row.Counts = known[row.ID].Counts; row.Counts == nil {
				unknown = append(unknown, row)
			}
		}
	}
	limited, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	var finished atomic.Int64
	const width = 4
	err := parallel.ForEach(limited, width, unknown, func(ctx context.Context, row *timelineRow) (err error) {
		if row.Counts, err = s.count(ctx, row.Version); err == nil {
			finished.Add(1)
		}
		return err
	})
	if limited.Err() != nil {
		err = ctx.Err()
	}
	return len(unknown) - int(finished.Load()), err
}

// count returns nil for a version that cannot be read.
func (s *Site) count(ctx context.Context, described api.Version) (*api.Counts, error) {
	v, err := s.Catalog.Version(ctx, described.Workspace, described.ID)
	if v == nil {
		return nil, catalog.UnlessDamage(err)
	}
	from, _, err := s.History.FirstReadable(ctx, s.Status.Line(ctx, v.Workspace, described.Position))
	if err != nil {
		return nil, err
	}
	counts, _, err := s.History.Count(ctx, from, *v)
	return counts, err
}
