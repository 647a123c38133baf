package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/query/timeline"
	"github.com/statemill/statemill/pkg/events"
)

type deleteCmd struct {
	Workspace deleteTarget `arg:"" help:"A workspace as org/name, a pattern such as acme/*, or one version as org/name@ID."`
	Before    *date        `env:"STATEMILL_DELETE_BEFORE" placeholder:"DATE|AGE" help:"Delete only the versions older than an age such as 90d, a day in UTC such as 2025-01-31, or an RFC 3339 time."`
	DryRun    bool         `help:"Show what would be deleted, and delete nothing."`
	Yes       bool         `env:"STATEMILL_DELETE_YES" help:"Do not ask."`
}

func (*deleteCmd) Help() string {
	return "Unless a whole workspace is deleted, its head and its current version stay, and so does every version that publishing still needs. " +
		"Nothing is deleted on the platform or in a followed bucket.\n\n" +
		example("statemill delete 'acme/*' --before 90d", "statemill delete acme/prod@v-56l5u6e57xqy4rnq", "statemill delete acme/old --yes")
}

// deleteTarget is a pattern or, if that is empty, a workspace and perhaps a version.
type deleteTarget struct {
	api.Ref
	pattern pattern.Pattern
}

func (t *deleteTarget) UnmarshalText(text []byte) (err error) {
	switch {
	case bytes.ContainsRune(text, '@'):
		t.Ref, err = timeline.ParseRef(string(text))
	case bytes.ContainsAny(text, "*?["): // An organisation's name alone is too easy to type by mistake.
		t.pattern, err = pattern.Parse(string(text))
	default:
		t.Workspace, err = events.ParseWorkspace(string(text))
	}
	return err
}

// plannedDeletion is what is to go from one workspace.
type plannedDeletion struct {
	client.Selection
	plan api.Deletion
}

func (p plannedDeletion) isWhole() bool { return p.Before.IsZero() && p.ID == "" }

func (c *deleteCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	selections, err := c.selections(ctx, server, console)
	if err != nil {
		return err
	}
	// With a pattern, one workspace's failure does not stop the others.
	var failures []error
	fail := func(ws events.Workspace, err error) {
		if c.Workspace.pattern != "" {
			err = fmt.Errorf("%s: %w", ws, err)
		}
		failures = append(failures, err)
	}
	var planned []plannedDeletion
	for _, selection := range selections {
		p := plannedDeletion{Selection: selection}
		if p.plan, err = server.PlanDeletion(ctx, selection); err != nil {
			fail(p.Workspace, err)
			continue
		}
		hasWork := p.isWhole() || len(p.plan.Versions)+p.plan.Failures+p.plan.Orphans > 0
		if hasWork {
			planned = append(planned, p)
		}
		if hasWork || c.Workspace.pattern == "" {
			if err := p.show(console); err != nil {
				return err
			}
		}
	}
	if len(planned) == 0 && len(selections) > len(failures) && c.Workspace.pattern != "" {
		fmt.Fprintf(console.Out, "Plan: delete nothing from %s.\n", display.Count(len(selections)-len(failures), "workspace"))
	}
	if c.DryRun || len(planned) == 0 {
		return errors.Join(failures...)
	}
	if !c.Yes && !confirm(ctx, console, "This cannot be undone. Delete?") {
		return errors.New("deleted nothing; answer yes, or give --yes")
	}
	deleted, succeeded := 0, false
	for _, p := range planned {
		done, err := server.Delete(ctx, p.Selection, p.plan)
		if err != nil {
			fail(p.Workspace, err)
			continue
		}
		for _, kept := range done.Kept {
			if !slices.Contains(p.plan.Kept, kept) {
				fmt.Fprintf(console.Out, "Kept %s: %s.\n", kept.ID, kept.Why)
			}
		}
		deleted, succeeded = deleted+len(done.Versions), true
	}
	if succeeded {
		fmt.Fprintf(console.Out, "Deleted %s.\n", display.Count(deleted, "version"))
	}
	return errors.Join(failures...)
}

func (c *deleteCmd) selections(ctx context.Context, server *client.Client, console *command.Console) (all []client.Selection, _ error) {
	selection := client.Selection{Workspace: c.Workspace.Workspace, ID: c.Workspace.ID}
	if c.Before != nil {
		selection.Before = c.Before.Time
	}
	if c.Before != nil && selection.ID != "" {
		return nil, command.Usagef("give one version or --before, not both")
	}
	if c.Workspace.pattern == "" {
		return []client.Selection{selection}, nil
	}
	for ws, err := range server.Matching(ctx, c.Workspace.pattern) {
		if err != nil {
			return nil, err
		}
		selection.Workspace = ws.Name
		all = append(all, selection)
	}
	if len(all) == 0 {
		console.Notef("no workspace matches %s", c.Workspace.pattern)
	}
	return all, nil
}

func (p plannedDeletion) show(console *command.Console) error {
	plan := p.plan
	var size int64
	err := display.List(console, false, iters.Of(plan.Versions, nil), display.Table[api.Deleted]{
		Heading: "ID\tSERIAL\tTIME\tSIZE",
		Row: func(v api.Deleted) []string {
			size += v.Size
			return []string{v.ID, strconv.FormatUint(v.Serial, 10), display.Time(v.Time), humanize.IBytes(uint64(v.Size))}
		},
	})
	for _, kept := range plan.Kept {
		fmt.Fprintf(console.Out, "Keeping %s: %s.\n", kept.ID, kept.Why)
	}
	if plan.Orphans > 0 {
		fmt.Fprintf(console.Out, "Also deleting %s that a write left when it was cut short.\n", display.Count(plan.Orphans, "raw state"))
	}
	what := fmt.Sprintf("%s (%s of raw state) and %s", display.Count(len(plan.Versions), "version"), humanize.IBytes(uint64(size)), display.Count(plan.Failures, "failed job"))
	if !p.isWhole() {
		fmt.Fprintf(console.Out, "Plan: delete from %s %s.\n", p.Workspace, what)
		return err
	}
	fmt.Fprintf(console.Out, "Plan: delete all of %s: %s. Terraform will then find no state there.\n", p.Workspace, what)
	if plan.Unpublished > 0 {
		fmt.Fprintf(console.Out, "That includes %s not yet published.\n", display.Count(plan.Unpublished, "version"))
	}
	return err
}
