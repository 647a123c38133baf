package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/pkg/events"
)

// backfillFlags are the flags of every source.
type backfillFlags struct {
	Wait    bool `help:"Return once every version is rendered."`
	DryRun  bool `help:"List what would be loaded, and download nothing."`
	JSON    bool `name:"json" help:"Print the summary as JSON or, with --dry-run, one object per version."`
	Workers int  `default:"${workers=32}" placeholder:"N" help:"Versions to load at once (default: ${default})."`

	Pin         []string `env:"STATEMILL_BACKFILL_PIN" placeholder:"ADDR=VERSION" help:"The provider version that wrote these states, such as hashicorp/aws=6.46.0. It overrides any lock file."`
	SkipDeleted bool     `help:"Leave out the versions that were deleted from statemill."`
	Notify      bool     `env:"STATEMILL_BACKFILL_NOTIFY" help:"Send an event, and so call the webhooks, for each version that is loaded."`
}

func (f backfillFlags) newJob(ctx context.Context, server *client.Client, console *command.Console) (*backfill.Job, error) {
	if f.Workers < 1 {
		return nil, command.Usagef("--workers must be 1 or more")
	}
	pins, err := versionFlags{Pin: f.Pin}.pins()
	if err != nil {
		return nil, err
	}
	job := &backfill.Job{Progress: display.NewProgress(console), Workers: f.Workers, Wait: f.Wait, SkipDeleted: f.SkipDeleted, Pins: pins, Notify: f.Notify}
	job.Server, err = server.Retrying(ctx, job.Progress.Notef)
	return job, err
}

func (f backfillFlags) run(ctx context.Context, job *backfill.Job, from source.Source, console *command.Console) error {
	items, err := job.Plan(ctx, from)
	if err != nil {
		return explainInterruption(ctx, err)
	}
	if advice := (source.Naming{}).DescribeUnnamed(items); advice != "" {
		console.Notef("%s", advice)
	}
	if n := backfill.Summarize(items).Reloaded; n > 0 {
		console.Notef("this brings back %s that someone deleted from statemill. To leave such versions out, add --skip-deleted", display.Count(n, "version"))
	}
	if f.DryRun {
		return f.printPlan(items, console)
	}
	summary, stopped := job.Run(ctx, items)
	if f.JSON {
		err = display.JSONLine(console.Out, summary)
	} else {
		display.BackfillSummary(console.Out, summary)
	}
	switch {
	case stopped != nil:
		return fmt.Errorf("%w. Run the same command again to resume", explainInterruption(ctx, stopped))
	case err == nil && len(summary.Failures) > 0:
		return command.ExitCode(1)
	}
	return err
}

// explainInterruption replaces the errors that a signal causes with one plain message.
func explainInterruption(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

// plannedVersion is a line of --dry-run.
type plannedVersion struct {
	Workspace events.Workspace `json:"workspace"`
	ID        string           `json:"id"`
	Time      time.Time        `json:"time"`
	Source    api.Source       `json:"source"`
	RunID     string           `json:"run_id,omitempty"`
}

func (f backfillFlags) printPlan(items []*source.Item, console *command.Console) error {
	var planned []plannedVersion
	for _, it := range source.Select(items, source.Remaining) {
		planned = append(planned, plannedVersion{it.Workspace, it.ID, it.Time.UTC(), it.Source, it.RunID})
	}
	err := display.List(console, f.JSON, iters.Of(planned, nil), display.Table[plannedVersion]{
		Heading: "WORKSPACE\tID\tTIME\tFROM",
		Row: func(v plannedVersion) []string {
			return []string{v.Workspace.String(), v.ID, display.Time(v.Time), v.Source.ID}
		},
	})
	summary := backfill.Summarize(items)
	console.Notef("would load %s (%d already present, %d skipped)", display.Count(len(planned), "version"), summary.Outcomes.Present, summary.Outcomes.Skipped)
	display.BackfillFailures(console.Err, summary.Failures)
	if err == nil && len(summary.Failures) > 0 {
		return command.ExitCode(1)
	}
	return err
}
