package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/internal/terraform/workdir"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// providerFlags are the flags of every command that may run a provider.
type providerFlags struct {
	ProviderTimeout time.Duration `default:"2m" placeholder:"DURATION" help:"How long a provider may take to give its schemas (default: ${default})."`
}

func (f providerFlags) Validate() error {
	if f.ProviderTimeout <= 0 {
		return errors.New("--provider-timeout must be more than 0")
	}
	return nil
}

// fetcher returns a Fetcher that prints a line for each release that it reads or skips.
func (f providerFlags) fetcher(store schemafetch.Store, replace replaceFlag, console *command.Console) *schemafetch.Fetcher {
	return &schemafetch.Fetcher{
		Store: store, Timeout: f.ProviderTimeout, Replace: replace.Replace,
		Done: func(e schemacache.Entry) { fmt.Fprintln(console.Out, display.Cached(e)) },
		Warn: func(err error) { console.Notef("%v", err) },
	}
}

// attemptAll prints each failure as it happens and continues, so that one bad provider does not stop the others.
func attemptAll[T any](ctx context.Context, console *command.Console, items iter.Seq[T], attempt func(T) error) (failure error) {
	for item := range items {
		err := attempt(item)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			console.Notef("%v", err)
			failure = command.ExitCode(1)
		}
	}
	return failure
}

type schemasAddCmd struct {
	Dir      string        `arg:"" default:"." help:"A working folder, a plugin cache or a filesystem mirror (default: the current folder)."`
	LockFile string        `placeholder:"FILE" help:"A .terraform.lock.hcl whose checksums a cache's or mirror's packages must match."`
	Replace  replaceFlag   `embed:""`
	Provider providerFlags `embed:""`
}

func (*schemasAddCmd) Help() string {
	return "It runs every provider that it finds. Those of a working folder must first match its lock file.\n\n" +
		example("statemill schemas add .", "statemill schemas add ~/.terraform.d/plugin-cache")
}

func (c *schemasAddCmd) Run(ctx context.Context, g *globals, parent *schemasCmd, console *command.Console) error {
	store, err := parent.open(ctx, g)
	if err != nil {
		return err
	}
	f := c.Provider.fetcher(store, c.Replace, console)
	ownLock := filepath.Join(c.Dir, workdir.LockFile)
	isWorkingFolder := exists(ownLock)
	if isWorkingFolder || c.LockFile != "" {
		if f.Lock, err = schemafetch.ReadLock(cmp.Or(c.LockFile, ownLock)); err != nil {
			return err
		}
	}
	if isWorkingFolder && len(f.Lock.Pins) > 0 {
		return attemptAll(ctx, console, slices.Values(f.Lock.Releases()), func(r schemafetch.Release) error { return f.AddInstalled(ctx, c.Dir, r) })
	}
	packages, err := schemafetch.Scan(c.Dir)
	if err != nil {
		return err
	}
	if len(packages) == 0 {
		return fmt.Errorf("%s has no provider for %s: give a working folder after `terraform init`, or a plugin cache or mirror with HOST/NAMESPACE/NAME in it",
			c.Dir, registry.Platform)
	}
	return attemptAll(ctx, console, slices.Values(packages), func(p schemafetch.Package) error { return f.Add(ctx, p) })
}

type schemasSyncCmd struct {
	Workspace events.Workspace `arg:"" help:"The workspace, as org/name."`
	Dir       string           `arg:"" default:"." help:"Its working folder, after terraform init (default: the current folder)."`
	Replace   replaceFlag      `embed:""`
	Provider  providerFlags    `embed:""`
}

func (*schemasSyncCmd) Help() string {
	return "The workspace's next versions are rendered with the lock file's provider versions. Earlier ones keep their pins.\n\n" +
		example("terraform init && statemill schemas sync acme/prod && terraform apply")
}

func (c *schemasSyncCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	lock, err := schemafetch.ReadLock(filepath.Join(c.Dir, workdir.LockFile))
	if errors.Is(err, fs.ErrNotExist) {
		// `terraform init` writes none for a configuration that needs no provider.
		if !exists(workdir.DataDir(c.Dir)) || exists(workdir.InstallDir(c.Dir)) {
			return fmt.Errorf("%s has no %s: run `terraform init` there first", c.Dir, workdir.LockFile)
		}
	} else if err != nil {
		return err
	}
	client, err := g.client()
	if err != nil {
		return err
	}
	f := c.Provider.fetcher(client, c.Replace, console)
	f.Lock = lock
	if err := f.ListCached(ctx); err != nil {
		return err
	}
	add := func(r schemafetch.Release) error {
		err := f.AddInstalledUnlessCached(ctx, c.Dir, r)
		if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Status == http.StatusForbidden && !c.Replace.Replace {
			console.Notef("%s is not cached, and %v. To cache it, run `statemill schemas fetch %s@%s` with a token that has that role. "+
				"Versions that lack it are then rendered again", r, refusal, r.Provider, r.Version)
			return nil
		}
		return err
	}
	if attemptAll(ctx, console, slices.Values(lock.Releases()), add) != nil {
		return fmt.Errorf("the pins of %s were not changed", c.Workspace)
	}
	if err := client.SetPins(ctx, c.Workspace, lock.Pins); err != nil {
		return err
	}
	fmt.Fprintf(console.Out, "%s: pinned %s\n", c.Workspace, display.Count(len(lock.Pins), "provider"))
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
