package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

type backfillCmd struct {
	Platform backfillPlatformCmd `cmd:"" help:"Load the state versions of workspaces on the platform."`
	Dir      backfillDirCmd      `cmd:"" help:"Load the state files and backups beneath a folder."`
	Bucket   backfillBucketCmd   `cmd:"" help:"Load every version of the state in a bucket."`
}

func (*backfillCmd) Help() string {
	return "A backfill only reads its source, and never moves a workspace's head. Run it again to resume, or to load what is new.\n\n" +
		example("statemill backfill platform acme --wait")
}

type backfillPlatformCmd struct {
	Workspaces  pattern.Pattern    `arg:"" name:"org[/glob]" help:"An organisation, or some of its workspaces, such as acme/prod-*."`
	Flags       backfillFlags      `embed:"" set:"workers=8"`
	Rate        float64            `default:"20" placeholder:"N" help:"API requests a second, of the 30 that the token's user may make; 0 is as many as the platform allows (default: ${default})."`
	Attach      bool               `help:"Upload JSON state to the versions that offer a URL for it, and read it back. Implies --wait."`
	MinFidelity jsonstate.Fidelity `enum:"exact,inferred,partial" default:"inferred" help:"Never attach JSON state below this fidelity: ${enum}."`
	Platform    wiring.Platform    `embed:""`
}

func (*backfillPlatformCmd) Help() string {
	return example("TFE_TOKEN=... statemill backfill platform 'acme/prod-*' --rate 10 --wait")
}

func (c *backfillPlatformCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	if c.Rate < 0 {
		return command.Usagef("--rate must be 0 or more")
	}
	remote, err := c.Platform.Connect(c.Rate)
	if err != nil {
		return err
	}
	defer remote.Close()
	return c.Flags.run(ctx, server, console, func(job *backfill.Job) source.Source {
		if c.Attach {
			job.Attach = &backfill.Attacher{Client: remote, MinFidelity: c.MinFidelity}
		}
		return source.Platform{Client: remote, Workspaces: c.Workspaces, Store: job.Server, Workers: job.Workers, Notef: job.Progress.Notef}
	})
}

// namingFlags say which workspace a path belongs to.
type namingFlags struct {
	Org string        `placeholder:"ORG" help:"The workspaces' organisation (default: the folder's or the bucket's name)."`
	Map []source.Rule `sep:"none" placeholder:"REGEXP=NAME" help:"Load the paths that match into NAME or ORG/NAME, in which $$1 is the first group; with no NAME, leave them out. May be repeated."`
}

// Validate is called by the flag parser.
func (f namingFlags) Validate() error {
	if _, err := events.ParseWorkspace(f.Org + "/name"); err != nil && f.Org != "" {
		return errors.New("--org takes letters, digits, - and _")
	}
	return nil
}

func (f namingFlags) naming() source.Naming { return source.Naming{Org: f.Org, Rules: f.Map} }

const namingHelp = "A path's folders, joined by hyphens, name its workspace: prod/vpc/terraform.tfstate is ORG/prod-vpc. --dry-run shows the names.\n\n"

type backfillDirCmd struct {
	Path   string        `arg:"" help:"A folder, or one state file."`
	Naming namingFlags   `embed:""`
	Flags  backfillFlags `embed:""`
}

func (*backfillDirCmd) Help() string {
	return namingHelp + example("statemill backfill dir ./live --org acme --dry-run", `statemill backfill dir ./dumps --map '\.json$=acme/prod'`)
}

func (c *backfillDirCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	return c.Flags.run(ctx, server, console, func(job *backfill.Job) source.Source {
		return source.Dir{Path: c.Path, Naming: c.Naming.naming(), Workers: job.Workers, MaxSize: job.Server.MaxStateSize(), Notef: job.Progress.Notef}
	})
}

type backfillBucketCmd struct {
	URL    string        `arg:"" help:"An s3://, gs:// or azblob:// URL of a bucket, or of a folder in one."`
	Naming namingFlags   `embed:""`
	Flags  backfillFlags `embed:""`
}

func (*backfillBucketCmd) Help() string {
	return namingHelp + example("statemill backfill bucket 's3://acme-state?region=eu-west-1' --org acme --wait")
}

func (c *backfillBucketCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	opened, err := bucket.Open(ctx, c.URL)
	if err != nil {
		return err
	}
	defer opened.Close()
	return c.Flags.run(ctx, server, console, func(job *backfill.Job) source.Source {
		return source.Bucket{Bucket: opened, Naming: c.Naming.naming(), Notef: job.Progress.Notef}
	})
}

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

// run loads the source that open returns for the job.
func (f backfillFlags) run(ctx context.Context, server *client.Client, console *command.Console, open func(*backfill.Job) source.Source) error {
	if f.Workers < 1 {
		return command.Usagef("--workers must be 1 or more")
	}
	pins, err := versionFlags{Pin: f.Pin}.pins()
	if err != nil {
		return err
	}
	job := &backfill.Job{Progress: display.NewProgress(console), Workers: f.Workers, Wait: f.Wait, SkipDeleted: f.SkipDeleted, Pins: pins, Notify: f.Notify}
	if job.Server, err = server.Retrying(ctx, job.Progress.Notef); err != nil {
		return err
	}
	items, err := job.Plan(ctx, open(job))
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
