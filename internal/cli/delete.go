package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/client"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/pkg/events"
)

type deleteCmd struct {
	Workspace events.Workspace `arg:"" help:"The workspace, as org/name."`
	Before    *date            `env:"STATEMILL_DELETE_BEFORE" placeholder:"DATE" help:"Delete only the versions written before a day in UTC, such as 2025-01-31, or an RFC 3339 time."`
	DryRun    bool             `help:"Show what would be deleted, and delete nothing."`
	Yes       bool             `env:"STATEMILL_DELETE_YES" help:"Do not ask."`
}

func (*deleteCmd) Help() string {
	return "With --before, the head stays, and so does every version that publishing still needs. Nothing is deleted on the platform.\n\n" +
		example("statemill delete acme/prod --before 2025-01-01", "statemill delete acme/old --yes")
}

// date is a day in UTC, or a full time.
type date struct{ time.Time }

func (d *date) UnmarshalText(text []byte) (err error) {
	if d.Time, err = time.Parse(time.DateOnly, string(text)); err != nil {
		err = d.Time.UnmarshalText(text)
	}
	// The zero time would stand for the whole workspace.
	if err != nil || d.Unix() < 0 {
		return errors.New("want a day since 1970, such as 2025-01-31, or a time such as 2025-01-31T12:00:00Z")
	}
	return nil
}

func (c *deleteCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	var before time.Time
	if c.Before != nil {
		before = c.Before.Time
	}
	plan, err := server.PlanDeletion(ctx, c.Workspace, before)
	if err != nil {
		return err
	}
	if err := c.show(console, plan); err != nil || c.DryRun {
		return err
	}
	if c.Before != nil && len(plan.Versions)+plan.Failures+plan.Orphans == 0 {
		return nil
	}
	if !c.Yes && !confirm(ctx, console, "This cannot be undone. Delete?") {
		return errors.New("deleted nothing; answer yes, or give --yes")
	}
	done, err := server.Delete(ctx, c.Workspace, before, plan)
	if err != nil {
		return err
	}
	for _, kept := range done.Kept {
		if !slices.Contains(plan.Kept, kept) {
			fmt.Fprintf(console.Out, "Kept %s: %s.\n", kept.ID, kept.Why)
		}
	}
	fmt.Fprintf(console.Out, "Deleted %s.\n", pluralize(len(done.Versions), "version"))
	return nil
}

func (c *deleteCmd) show(console *command.Console, plan api.Deletion) error {
	var size int64
	_, err := printList(console.Out, listing{}, iters.Of(plan.Versions, nil), "ID\tSERIAL\tTIME\tSIZE", func(v api.Deleted) []string {
		size += v.Size
		return []string{v.ID, strconv.FormatUint(v.Serial, 10), timestamp(v.Time), humanize.IBytes(uint64(v.Size))}
	})
	for _, kept := range plan.Kept {
		fmt.Fprintf(console.Out, "Keeping %s: %s.\n", kept.ID, kept.Why)
	}
	if plan.Orphans > 0 {
		fmt.Fprintf(console.Out, "Also deleting %s that a write left when it was cut short.\n", pluralize(plan.Orphans, "raw state"))
	}
	what := fmt.Sprintf("%s (%s of raw state) and %s", pluralize(len(plan.Versions), "version"), humanize.IBytes(uint64(size)), pluralize(plan.Failures, "failed job"))
	if c.Before != nil {
		fmt.Fprintf(console.Out, "Plan: delete from %s %s.\n", c.Workspace, what)
		return err
	}
	fmt.Fprintf(console.Out, "Plan: delete all of %s: %s. Terraform will then find no state there.\n", c.Workspace, what)
	if plan.Unpublished > 0 {
		fmt.Fprintf(console.Out, "That includes %s not yet published.\n", pluralize(plan.Unpublished, "version"))
	}
	return err
}
