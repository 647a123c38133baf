package web

import (
	"cmp"
	"context"
	"strconv"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/diff"
	"github.com/statemill/statemill/internal/record"
)

type comparison struct {
	// From is nil if To is the oldest version.
	From    *record.Version
	To      record.Version
	Tally   diff.Tally
	Changes []change
	Pager   pager
}

// change is an api.Change cut down to what a page can show.
type change struct {
	Title  string
	Action api.Action
	Rows   []attribute
	// Attributes counts them all, and Omitted those that have no row.
	Attributes, Omitted int
}

type attribute struct {
	Path, Old, New string
	Action         api.Action
	// Note takes the place of the values.
	Note  string
	Lines []diff.Line
}

// maxRows is the attributes, and lines of text, that are shown for one change.
const maxRows = 200

// Comparison shows what changed between the versions that the parameters from and to name. By
// default, to is the latest and from is the one before it.
func (s *Site) Comparison(ctx context.Context, r Request) (Page, error) {
	to, err := s.Status.Find(ctx, r.Workspace, cmp.Or(r.Query.Get("to"), api.Latest))
	if err != nil {
		return Page{}, err
	}
	data := comparison{To: to}
	if id := r.Query.Get("from"); id != "" {
		data.From = new(record.Version)
		*data.From, err = s.Status.Find(ctx, r.Workspace, id)
	} else {
		data.From, err = s.Status.Previous(ctx, to)
	}
	if err != nil {
		return Page{}, err
	}
	skip, _ := strconv.Atoi(r.Query.Get("after")) // With none, it starts from the first.
	next := ""
	for c, err := range s.History.Diff(ctx, data.From, data.To) {
		if err != nil {
			return Page{}, err
		}
		data.Tally.Count(c)
		switch {
		case c.MovedTo != "", data.Tally.Total() <= skip:
		case len(data.Changes) < pageSize:
			data.Changes = append(data.Changes, truncateChange(diff.AsShown(c)))
		case next == "":
			next = strconv.Itoa(data.Tally.Total() - 1)
		}
	}
	data.Pager = newPager(r, next, "First", "More changes")
	return Page{template: "comparison", Title: "Changes in " + r.Workspace.String(), Section: "workspaces", Data: data}, nil
}

func truncateChange(c api.Change) change {
	out := change{Title: text(c.Title()), Action: c.Action, Attributes: len(c.Attributes)}
	rowsLeft := maxRows
	for _, a := range c.Attributes {
		if rowsLeft <= 0 {
			break
		}
		row, lines := attribute{Path: text(a.Path), Action: a.Action}, diff.Lines(a)
		switch {
		case a.Sensitive:
			row.Note = "sensitive value"
		case a.FormattingOnly:
			row.Note = diff.FormattingNote
		case lines == nil:
			before, after := diff.Values(a)
			row.Old, row.New = text(before), text(after)
		}
		for _, line := range lines[:min(len(lines), rowsLeft)] {
			row.Lines = append(row.Lines, diff.Line{Action: line.Action, Text: text(line.Text)})
		}
		if len(lines) > rowsLeft {
			row.Lines = append(row.Lines, diff.Line{Text: "... statemill diff shows the rest"})
		}
		out.Rows, rowsLeft = append(out.Rows, row), rowsLeft-1-len(lines)
	}
	out.Omitted = out.Attributes - len(out.Rows)
	return out
}
