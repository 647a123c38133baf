package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/pkg/events"
)

type logCmd struct {
	Workspace events.Workspace `arg:"" help:"The workspace, as org/name."`
	Address   string           `arg:"" optional:"" help:"An instance, a resource with all its instances, a module, or output.NAME (default: a line for each version)."`
	changeFormat
}

func (*logCmd) Help() string {
	return example("statemill log acme/prod", "statemill log acme/prod aws_db_instance.main", `statemill log acme/prod 'module.app["api"].aws_instance.web[0]' --json`)
}

func (c *logCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	if c.Address == "" {
		_, err := printList(console.Out, c.listing, server.Log(ctx, c.Workspace, ""), "ID\tSERIAL\tTIME\tCHANGES\tAUTHOR\tCLAIMED LABELS\tNOTE", summaryRow)
		return err
	}
	out := c.printer(console.Out)
	var tally diff.Tally
	found := false
	for entry, err := range server.Log(ctx, c.Workspace, c.Address) {
		if err != nil {
			return err
		}
		for _, change := range entry.Changes {
			tally.Count(change)
			found = true
		}
		switch {
		case entry.Skipped != "":
			console.Notef("skipped %s (serial %d): %s", entry.ID, entry.Serial, entry.Skipped)
		case c.JSON:
			out.json(entry)
		default:
			out.entry(entry)
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	if !found {
		console.Notef("no version of %s has %s. Give the address as `terraform state list` prints it, with its module", c.Workspace, c.Address)
	}
	notePartial(console, tally)
	return nil
}

func summaryRow(e api.LogEntry) []string {
	note := cmp.Or(e.Skipped, describeRollback(e.Source))
	if e.Aside {
		note = "aside: it was never the current version"
	}
	return []string{e.ID, fmt.Sprint(e.Serial), timestamp(e.Time), describeCounts(e.Counts), cmp.Or(e.Author.String(), "-"), cmp.Or(describeLabels(e.Labels), "-"), note}
}

func describeRollback(source api.Source) string {
	if source.Kind != api.FromRollback {
		return ""
	}
	return "a rollback to " + source.ID
}

func entryHeading(e api.LogEntry) string {
	heading := fmt.Sprintf("version %s  serial %d  %s  %s", e.ID, e.Serial, timestamp(e.Time), e.Source.Kind)
	heading = strings.Join(slices.DeleteFunc([]string{heading, e.RunID, e.Author.String()}, func(part string) bool { return part == "" }), "  ")
	if len(e.Labels) > 0 {
		heading += "  claimed labels: " + describeLabels(e.Labels)
	}
	return heading
}

func (p changePrinter) entry(e api.LogEntry) {
	fmt.Fprintln(p, p.colorize(cyan, entryHeading(e)))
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
}
