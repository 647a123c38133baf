package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/pkg/events"
)

// shownFailures keeps a summary on one screen. --json has them all.
const shownFailures = 20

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

func (f backfillFlags) newJob(ctx context.Context, g *globals, console *command.Console) (*backfill.Job, error) {
	if f.Workers < 1 {
		return nil, command.Usagef("--workers must be 1 or more")
	}
	pins, err := versionFlags{Pin: f.Pin}.pins()
	if err != nil {
		return nil, err
	}
	client, err := g.client()
	if err != nil {
		return nil, err
	}
	job := &backfill.Job{Progress: newProgress(console), Workers: f.Workers, Wait: f.Wait, SkipDeleted: f.SkipDeleted, Pins: pins, Notify: f.Notify}
	job.Server, err = client.Retrying(ctx, job.Progress.Notef)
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
		console.Notef("this brings back %s that someone deleted from statemill. To leave such versions out, add --skip-deleted", pluralize(n, "version"))
	}
	if f.DryRun {
		return f.printPlan(items, console)
	}
	summary, stopped := job.Run(ctx, items)
	if f.JSON {
		err = json.NewEncoder(printable.JSONWriter(console.Out)).Encode(summary)
	} else {
		printSummary(console.Out, summary)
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
	_, err := printList(console.Out, listing{JSON: f.JSON}, iters.Of(planned, nil), "WORKSPACE\tID\tTIME\tFROM", func(v plannedVersion) []string {
		return []string{v.Workspace.String(), v.ID, timestamp(v.Time), v.Source.ID}
	})
	summary := backfill.Summarize(items)
	console.Notef("would load %s (%d already present, %d skipped)", pluralize(len(planned), "version"), summary.Outcomes.Present, summary.Outcomes.Skipped)
	printFailures(console.Err, summary.Failures)
	if err == nil && len(summary.Failures) > 0 {
		return command.ExitCode(1)
	}
	return err
}

func printSummary(w io.Writer, s backfill.Summary) {
	counts := s.Outcomes
	fmt.Fprintf(w, "%s: %d loaded, %d already present, %d skipped, %d failed", pluralize(s.Workspaces, "workspace"), counts.Loaded, counts.Present, counts.Skipped, counts.Failed)
	if counts.Remaining > 0 {
		fmt.Fprintf(w, ", %d remaining", counts.Remaining)
	}
	fmt.Fprintln(w)
	if s.Reloaded > 0 {
		fmt.Fprintf(w, "Deleted earlier, and loaded again: %d\n", s.Reloaded)
	}
	printCounts(w, "Skipped", s.Skipped)
	printCounts(w, "JSON state", s.Fidelity)
	if len(s.Attach) > 0 {
		s.Attach["attached"] += 0 // The count of attached versions is shown even if it is 0.
		printCounts(w, "On the platform", s.Attach)
	}
	if len(s.Missing) > 0 {
		fmt.Fprintln(w, "Missing schemas:")
		for _, m := range s.Missing {
			fmt.Fprintf(w, "  %s, for %s\n", printable.Escape(strings.TrimSpace(m.Provider+" "+m.Version)), pluralize(m.StateVersions, "version"))
		}
		fmt.Fprintln(w, "To fetch them:", s.Fetch)
	}
	printFailures(w, s.Failures)
}

// printCounts prints the largest first.
func printCounts(w io.Writer, label string, counts map[string]int) {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for i, name := range names {
		names[i] = fmt.Sprintf("%d %s", counts[name], printable.Escape(strings.ReplaceAll(name, "_", " ")))
	}
	if len(names) > 0 {
		fmt.Fprintf(w, "%s: %s\n", label, strings.Join(names, ", "))
	}
}

func printFailures(w io.Writer, failures []backfill.Failure) {
	if len(failures) > 0 {
		fmt.Fprintln(w, "Failures:")
	}
	for _, f := range failures[:min(len(failures), shownFailures)] {
		what := f.Source
		if f.Workspace != (events.Workspace{}) {
			what += " (" + f.Workspace.String() + ")"
		}
		fmt.Fprintf(w, "  %s\n", printable.Escape(what+": "+f.Message))
	}
	if more := len(failures) - shownFailures; more > 0 {
		fmt.Fprintf(w, "  and %d more, which a run with --json lists\n", more)
	}
}
