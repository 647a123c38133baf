package display

import (
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/diff"
)

// Entry prints a version's changes at once, with their values.
func (p *Changes) Entry(e api.LogEntry) error {
	return p.entry(e, e.Changes, func() {
		fmt.Fprintln(p.out, p.colorize(cyan, entryHeading(e)))
		// The log has only one half of a move into or out of its address.
		movedFrom := map[string]bool{}
		for _, change := range e.Changes {
			movedFrom[change.MovedFrom] = true
		}
		for _, change := range e.Changes {
			if change.MovedTo == "" || !movedFrom[change.Address] {
				p.change(change)
			}
		}
	})
}

// BriefEntry prints a line for each change, with the attributes' paths and no values.
func (p *Changes) BriefEntry(e api.WorkspaceEntry) error {
	return p.entry(e, e.Changes, func() {
		heading := e.Workspace.String() + "  " + entryHeading(e.LogEntry)
		if e.From == "" {
			heading += "  (its oldest version)"
		}
		fmt.Fprintln(p.out, p.colorize(cyan, heading))
		for _, c := range e.Changes {
			if c.MovedTo != "" {
				continue
			}
			c = diff.AsShown(c)
			fmt.Fprintln(p.out, " ", p.symbol(c.Action), p.colorize("", c.Title())+p.colorize(faint, describePaths(c.Attributes)))
		}
		fmt.Fprintln(p.out)
	})
}

func (p *Changes) entry(value any, changes []api.Change, printText func()) error {
	for _, change := range changes {
		p.Tally.Count(change)
	}
	if p.asJSON {
		_ = JSONLine(p.out, value)
	} else {
		printText()
	}
	return p.out.Flush()
}

func entryHeading(e api.LogEntry) string {
	heading := fmt.Sprintf("version %s  serial %d  %s  %s", e.ID, e.Serial, Time(e.Time), e.Source.Kind)
	heading = joinWords("  ", heading, e.RunID, e.Author.String())
	if len(e.Labels) > 0 {
		heading += "  claimed labels: " + Labels(e.Labels)
	}
	return heading
}

func describePaths(attributes []api.Attribute) string {
	const shown = 5
	var paths []string
	for _, a := range attributes[:min(len(attributes), shown)] {
		if a.Sensitive {
			a.Path += " (sensitive)"
		}
		paths = append(paths, a.Path)
	}
	if more := len(attributes) - shown; more > 0 {
		paths = append(paths, fmt.Sprintf("and %d more", more))
	}
	if paths == nil {
		return ""
	}
	return ": " + strings.Join(paths, ", ")
}
