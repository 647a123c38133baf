package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/cli/quickstart"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/pipeline/telemetry"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/internal/terraform/workdir"
	"github.com/statemill/statemill/pkg/schemacache"
)

type schemasFetchCmd struct {
	Providers []string `arg:"" optional:"" name:"address" help:"Providers, as ADDRESS[@VERSION]. The version defaults to the lock file's, or else the newest. With none, all that the lock file names."`
	For       string   `placeholder:"STATE" help:"Search for the versions that fit this raw state, or standard input for -."`
	Missing   bool     `help:"Fetch what the server's stored versions lack."`
	Follow    bool     `help:"With --missing, go on fetching whatever the server comes to want, as serve does by itself."`

	Allow    []schemafetch.Rule `default:"hashicorp/*" placeholder:"PATTERN" help:"Providers that --for and --missing may run, as NAMESPACE/NAME on the public registries, or HOST/NAMESPACE/NAME (default: hashicorp/*)."`
	Mirror   string             `placeholder:"URL|DIR" help:"Take providers from this network mirror or folder, and not from registries."`
	LockFile string             `placeholder:"FILE" help:"A lock file whose versions to take, and whose checksums they must match (default: the working folder's)."`
	Replace  replaceFlag        `embed:""`
	Provider providerFlags      `embed:""`
}

func (*schemasFetchCmd) Help() string {
	return "Each package is checked against its checksum, the registry's signature and the lock file, and is then run. " +
		"Tokens come from where Terraform keeps them.\n\n" +
		example("statemill schemas fetch hashicorp/aws@6.46.0", "statemill schemas fetch --for terraform.tfstate",
			"statemill schemas fetch --missing --follow --allow 'hashicorp/*,acme/*'")
}

func (c *schemasFetchCmd) Run(ctx context.Context, g *globals, server *client.Client, store schemaStore, console *command.Console) error {
	searching := c.For != "" || c.Missing
	switch {
	case c.For != "" && c.Missing, searching && len(c.Providers) > 0:
		return command.Usagef("give addresses, --for or --missing, and only one of them")
	case c.Follow && !c.Missing:
		return command.Usagef("--follow goes with --missing")
	case searching && c.Replace.Replace:
		return command.Usagef("--replace needs the providers to be named")
	}
	f := c.Provider.fetcher(store, c.Replace, console)
	f.Allow = c.Allow
	var err error
	if f.Source, err = schemafetch.NewSource(c.Mirror, f.Warn); err != nil {
		return command.Usagef("--mirror: %v", err)
	}
	if lockFile := cmp.Or(c.LockFile, workdir.FindLockFile(cmp.Or(c.For, "-"))); lockFile != "" {
		if f.Lock, err = schemafetch.ReadLock(lockFile); err != nil {
			return err
		}
	}
	if c.Follow {
		if _, err := server.Fetcher(ctx); api.StatusOf(err)/100 == 4 || errors.Is(err, errNoToken) {
			return err
		}
		quickstart.Undo()
		f.TempDir = wiring.FetchDir(g.Server + g.DataDir.DataDir)
		return f.Follow(ctx, server, telemetry.NewLogger(console.Err, zap.InfoLevel, false))
	}
	f.Progress = display.NewProgress(console).Download
	if c.Missing {
		f.Store = server
		return exitQuietly(fetchMissing(ctx, f, server, console))
	}
	if c.For != "" {
		return exitQuietly(fetchFor(ctx, f, store, c.For, console))
	}
	return exitQuietly(c.fetchNamed(ctx, f))
}

func (c *schemasFetchCmd) fetchNamed(ctx context.Context, f *schemafetch.Fetcher) error {
	var releases []schemafetch.Release
	for _, text := range c.Providers {
		address, version, _ := strings.Cut(text, "@")
		r, err := schemafetch.ParseRelease(address, version)
		if err != nil {
			return command.Usagef("%v", err)
		}
		releases = append(releases, r)
	}
	if len(releases) == 0 {
		releases = f.Lock.Releases()
	}
	if len(releases) == 0 {
		return command.Usagef("there is no lock file with providers here, so give an address such as hashicorp/aws, --for or --missing")
	}
	if err := f.ListCached(ctx); err != nil {
		return err
	}
	return schemafetch.AttemptAll(ctx, f, slices.Values(releases), func(r schemafetch.Release) error { return f.Fetch(ctx, r) })
}

// fetchFor fails unless every instance in the state ends up with a schema that fits.
func fetchFor(ctx context.Context, f *schemafetch.Fetcher, store schemaStore, path string, console *command.Console) error {
	state, err := readInput(console, path)
	if err != nil {
		return err
	}
	measure := func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
		return store.Fits(ctx, state, only)
	}
	fits, err := measure(ctx, nil)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(fits) == 0 {
		console.Notef("the state has no resources, so it needs no schema")
	}
	return schemafetch.AttemptAll(ctx, f, slices.Values(fits), func(fit schemacache.Fit) error {
		out, err := f.FetchFor(ctx, fit, measure)
		if err != nil {
			return err
		}
		if out.Unfit > 0 {
			return errors.New(display.Search(out))
		}
		fmt.Fprintln(console.Out, display.Search(out))
		return nil
	})
}

// fetchMissing succeeds even if no schema fits a state, so that a cron job fails only on a real error.
func fetchMissing(ctx context.Context, f *schemafetch.Fetcher, server *client.Client, console *command.Console) error {
	wants, err := schemafetch.ListWants(ctx, server)
	if err != nil {
		return err
	}
	if len(wants) == 0 {
		console.Notef("no stored version lacks a schema")
	}
	return schemafetch.AttemptAll(ctx, f, f.FetchMissing(ctx, server, slices.Values(wants)), func(r schemafetch.Result) error {
		if schemafetch.IsUnobtainable(r.Err) {
			f.Warn(r.Err)
			return nil
		}
		if r.Unfit > 0 && !r.Repeated {
			console.Notef("%s@%s: %s", r.Want.Workspace, r.Want.VersionID, display.Search(r.Outcome))
		} else if r.Downloads > 0 {
			fmt.Fprintf(console.Out, "%s@%s: %s\n", r.Want.Workspace, r.Want.VersionID, display.Search(r.Outcome))
		}
		return r.Err
	})
}
