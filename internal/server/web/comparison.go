package web

import (
	"context"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/internal/query/status"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
)

type comparison struct {
	// From is nil if no older version can be read.
	From *side
	To   side
	// Passed counts the versions before To that cannot be read, and that the comparison therefore goes past.
	Passed int
	// Older and Newer lead to the changes of To's neighbours. Swapped is set if From is newer than To.
	Older, Newer, Swapped string
	Tally                 diff.Tally
	Changes               []change
	Pager                 pager
}

type side struct {
	record.Version
	By api.Author
}

func newSide(v record.Version) side { return side{v, status.DescribeAuthor(v.Author)} }

// Comparison shows what changed between the versions that the parameters from and to name. By default, to is the
// latest and from is the last readable one before it. A name that a later write could change is redirected to its ID.
func (s *Site) Comparison(ctx context.Context, r Request) (Page, error) {
	if err := s.requireLedger(); err != nil {
		return Page{}, err
	}
	to, err := s.find(ctx, r.Workspace, r.Query.Get("to"))
	if err != nil {
		return Page{}, err
	}
	data := comparison{To: newSide(to)}
	from, passed, err := s.History.FirstReadable(ctx, s.Status.Line(ctx, r.Workspace, catalog.Position(to)))
	if err != nil {
		return Page{}, err
	}
	previousID, fromID := "", ""
	if from != nil {
		previousID, data.Older = from.ID, changesPath(r.Workspace, from.ID)
	}
	if ref := r.Query.Get("from"); ref != "" {
		from = new(record.Version)
		if *from, err = s.find(ctx, r.Workspace, ref); err != nil {
			return Page{}, err
		}
	}
	if from != nil {
		fromID, data.From = from.ID, new(newSide(*from))
		if catalog.Position(*from) < catalog.Position(to) {
			data.Swapped = comparisonPath(r.Workspace, to.ID, fromID)
		}
	}
	if r.Query.Has("to") && r.Query.Get("to") != to.ID || r.Query.Has("from") && (r.Query.Get("from") != fromID || !r.Query.Has("to")) {
		return Page{Redirect: link(workspacePath(r.Workspace)+"/diff", "from", fromID, "to", to.ID, "after", r.Query.Get("after"))}, nil
	}
	if fromID == previousID {
		data.Passed = passed
	}
	newer, _, err := s.History.FirstReadable(ctx, s.Status.Later(ctx, to))
	if err != nil {
		return Page{}, err
	}
	if newer != nil {
		data.Newer = changesPath(r.Workspace, newer.ID)
	}
	changes, tally, err := s.History.DiffPage(ctx, from, to, r.skip(), pageSize)
	for _, c := range changes {
		data.Changes = append(data.Changes, showChange(c, r.Workspace, fromID, to.ID))
	}
	r.Query.Set("to", to.ID)
	data.Tally, data.Pager = tally, newPager(r, r.nextSkip(pageSize, tally.Total()), "First", "More changes")
	return Page{template: "comparison", Title: "Changes in " + r.Workspace.String(), Section: "workspaces", Data: data}, err
}
