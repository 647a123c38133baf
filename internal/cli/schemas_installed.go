package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// providerFlags are the flags of every command that may run a provider.
type providerFlags struct{ wiring.Providers }

// fetcher returns a Fetcher that prints a line for each release that it reads or skips.
func (f providerFlags) fetcher(store schemafetch.Store, replace replaceFlag, console *command.Console) *schemafetch.Fetcher {
	return &schemafetch.Fetcher{
		Store: store, Timeout: f.ProviderTimeout, Replace: replace.Replace,
		Done: func(e schemacache.Entry) { fmt.Fprintln(console.Out, display.Cached(e)) },
		Warn: func(err error) { console.Notef("%v", err) },
	}
}

// exitQuietly prints nothing more for failures that the Fetcher has printed.
func exitQuietly(err error) error {
	if errors.Is(err, schemafetch.ErrIncomplete) {
		return command.ExitCode(1)
	}
	return err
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

func (c *schemasAddCmd) Run(ctx context.Context, store schemaStore, console *command.Console) error {
	return exitQuietly(c.Provider.fetcher(store, c.Replace, console).AddFolder(ctx, c.Dir, c.LockFile))
}

type schemasSyncCmd struct {
	Workspace events.Workspace `arg:"" help:"The workspace, as org/name."`
	Dir       string           `arg:"" default:"." help:"Its working folder, after terraform init (default: the current folder)."`
	Replace   replaceFlag      `embed:""`
	Provider  providerFlags    `embed:""`
}

func (*schemasSyncCmd) Help() string {
	return "The workspace's next versions are rendered with the lock file's provider versions. Earlier ones keep their pins. " +
		"Unless the token has the role schemas for every workspace, it only pins, and the server fetches the schemas.\n\n" +
		example("terraform init && statemill schemas sync acme/prod && terraform apply")
}

func (c *schemasSyncCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	f := c.Provider.fetcher(server, c.Replace, console)
	// Reading the fetcher's status needs the same rights as adding a schema.
	_, probe := server.Fetcher(ctx)
	err := f.Sync(ctx, c.Dir, c.Replace.Replace || api.StatusOf(probe) != http.StatusForbidden)
	if errors.Is(err, schemafetch.ErrIncomplete) {
		return fmt.Errorf("the pins of %s were not changed", c.Workspace)
	}
	if err != nil {
		return err
	}
	if err := server.SetPins(ctx, c.Workspace, f.Lock.Pins); err != nil {
		return err
	}
	fmt.Fprintf(console.Out, "%s: pinned %s\n", c.Workspace, display.Count(len(f.Lock.Pins), "provider"))
	return nil
}
