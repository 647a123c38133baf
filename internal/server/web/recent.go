package web

import (
	"context"
	"fmt"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
)

type recent struct {
	Entries    []recentEntry
	Incomplete []string
	Pager      pager
}

type recentEntry struct {
	api.WorkspaceEntry
	Shown some[change]
}

const (
	recentPageSize = 25
	// maxRecentChanges is the addresses that are shown of one version, and maxGaps the workspaces that are named as incomplete.
	maxRecentChanges, maxGaps = 5, 3
)

// Recent shows the newest versions that changed anything, in all workspaces.
func (s *Site) Recent(ctx context.Context, r Request) (Page, error) {
	entries, next, err := s.Reader.RecentChanges(ctx, r.Scope, r.Query.Get("after"), recentPageSize)
	data := recent{Pager: newPager(r, next, "Newest", "Older")}
	var gaps []string
	for _, entry := range entries {
		switch {
		case entry.Workspace == events.Workspace{}:
			gaps = append(gaps, entry.Skipped)
		case entry.ID == "":
			gaps = append(gaps, fmt.Sprintf("%s: %s", entry.Workspace, entry.Skipped))
		default:
			changes := first(maxRecentChanges, slices.DeleteFunc(entry.Changes, func(c api.Change) bool { return c.MovedTo != "" }))
			row := recentEntry{entry, some[change]{More: changes.More}}
			for _, c := range changes.Items {
				c.Attributes, c.MovedChanges = nil, nil
				row.Shown.Items = append(row.Shown.Items, showChange(c, entry.Workspace, entry.From, entry.ID))
			}
			data.Entries = append(data.Entries, row)
		}
	}
	shown := first(maxGaps, gaps)
	if data.Incomplete = shown.Items; shown.More > 0 {
		data.Incomplete = append(data.Incomplete, "the same goes for "+plural(shown.More, "more workspace"))
	}
	return Page{template: "recent", Title: "Recent changes", Section: "changes", Data: data}, err
}
