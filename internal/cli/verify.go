package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/pipeline/maintenance"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/events"
)

type verifyCmd struct {
	Offline bool           `help:"Read the blob store directly, as for a backup. The ledger is not checked."`
	Storage wiring.Storage `embed:"" group:"With --offline"`
	Keys    wiring.Keys    `embed:"" group:"With --offline"`
	listing
}

func (*verifyCmd) Help() string {
	return "It exits with 1 if anything is damaged, and changes nothing. Each finding names the command that ends it.\n\n" + example("statemill verify", "statemill verify --offline --blob-url ./backup/blobs")
}

func (c *verifyCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	if !c.Offline {
		return display.Findings(console, c.JSON, g.client().Verify(ctx))
	}
	keys, err := c.Keys.Ring()
	if err != nil {
		return err
	}
	blobs, err := c.Storage.OpenBlobs(ctx, g.DataDir)
	if err != nil {
		return err
	}
	cat := catalog.NewEncrypted(blobs, keys)
	if identity, err := cat.Identity(ctx); identity == "" {
		workspaces, listErr := iters.Collect(cat.Workspaces(ctx, events.Workspace{}))
		if len(workspaces) == 0 {
			return cmp.Or(err, listErr, errors.New("no statemill server has used this blob store: check --blob-url and --data-dir"))
		}
	}
	verifier := maintenance.Verifier{Catalog: cat, Schemas: c.Storage.Schemas(blobs), Tokens: auth.New("", blobs)}
	return display.Findings(console, c.JSON, verifier.Verify(ctx))
}

type repairCmd struct {
	Workspace  events.Workspace `arg:"" optional:"" help:"One workspace, as org/name (default: all of them, and what they share)."`
	AcceptLoss bool             `env:"STATEMILL_REPAIR_ACCEPT_LOSS" help:"Give up what cannot be repaired, in the named workspace or, with none, in the shared tokens, schemas and failed jobs."`
	listing
}

func (*repairCmd) Help() string {
	return "Without --accept-loss, no state is given up. With it, a workspace whose head is lost goes back to the version before, " +
		"so look for a good copy first. It exits with 1 if any damage remains.\n\n" +
		example("statemill repair", "statemill repair acme/prod --accept-loss")
}

func (c *repairCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	return display.Findings(console, c.JSON, server.Repair(ctx, c.Workspace, c.AcceptLoss))
}
