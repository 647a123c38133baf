package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/query/diff"
)

type changesCmd struct {
	Since      date            `env:"STATEMILL_CHANGES_SINCE" default:"24h" placeholder:"AGE|DATE" help:"An age such as 12h or 7d, a day, or a time (default: ${default})."`
	Workspaces pattern.Pattern `env:"STATEMILL_CHANGES_WORKSPACES" default:"*" placeholder:"GLOB" help:"Only these workspaces, such as acme/prod-*."`
	changeFormat
}

func (*changesCmd) Help() string {
	return "It lists the versions that changed anything, newest first. `statemill diff` shows the values.\n\n" +
		example("statemill changes --since 24h", "statemill changes --since 2025-01-31 --workspaces 'acme/prod-*' --json")
}

func (c *changesCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	out, gaps := c.printer(console.Out), gapNotes{console: console, format: "%s may have changes that are not listed: %s", limit: shownGaps}
	var tally diff.Tally
	for entry, err := range server.Changes(ctx, c.Workspaces, c.Since.Time) {
		if err != nil {
			return err
		}
		for _, change := range entry.Changes {
			tally.Count(change)
		}
		switch {
		case entry.Skipped != "" && entry.ID != "":
			gaps.add(entry.Workspace, entry.ID+" cannot be read: "+entry.Skipped)
		case entry.Skipped != "":
			gaps.add(entry.Workspace, entry.Skipped)
		case c.JSON:
			out.json(entry)
		default:
			out.briefEntry(entry)
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	gaps.finish()
	switch {
	case tally.Total() > 0:
	case gaps.count > 0:
		console.Notef("the index has no change since %s", timestamp(c.Since.Time))
	default:
		console.Notef("nothing has changed since %s", timestamp(c.Since.Time))
	}
	notePartial(console, tally)
	return nil
}

// briefEntry prints a line for each change, with the attributes' paths and no values.
func (p changePrinter) briefEntry(e api.WorkspaceEntry) {
	heading := e.Workspace.String() + "  " + entryHeading(e.LogEntry)
	if e.From == "" {
		heading += "  (its oldest version)"
	}
	fmt.Fprintln(p, p.colorize(cyan, heading))
	for _, c := range e.Changes {
		if c.MovedTo != "" {
			continue
		}
		c = diff.AsShown(c)
		fmt.Fprintln(p, " ", p.symbol(c.Action), p.colorize("", c.Title())+p.colorize(faint, describePaths(c.Attributes)))
	}
	fmt.Fprintln(p)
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
