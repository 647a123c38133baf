package cli

import (
	"context"
	"errors"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/command"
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
	job, err := c.Flags.newJob(ctx, server, console)
	if err != nil {
		return err
	}
	if c.Attach {
		job.Attach = &backfill.Attacher{Client: remote, MinFidelity: c.MinFidelity}
	}
	return c.Flags.run(ctx, job, source.Platform{Client: remote, Workspaces: c.Workspaces, Store: job.Server, Workers: job.Workers, Notef: job.Progress.Notef}, console)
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
	job, err := c.Flags.newJob(ctx, server, console)
	if err != nil {
		return err
	}
	return c.Flags.run(ctx, job, source.Dir{Path: c.Path, Naming: c.Naming.naming(), Workers: job.Workers, MaxSize: job.Server.MaxStateSize(), Notef: job.Progress.Notef}, console)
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
	job, err := c.Flags.newJob(ctx, server, console)
	if err != nil {
		return err
	}
	return c.Flags.run(ctx, job, source.Bucket{Bucket: opened, Naming: c.Naming.naming(), Notef: job.Progress.Notef}, console)
}
