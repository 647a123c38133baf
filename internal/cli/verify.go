package cli

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/statemill/statemill/internal/api"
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
	results, err := c.results(ctx, g)
	if err != nil {
		return err
	}
	return display.Findings(console, c.JSON, results)
}

func (c *verifyCmd) results(ctx context.Context, g *globals) (iter.Seq2[api.Verified, error], error) {
	if !c.Offline {
		client, err := g.client()
		if err != nil {
			return nil, err
		}
		return client.Verify(ctx), nil
	}
	keys, err := c.Keys.Ring()
	if err != nil {
		return nil, err
	}
	blobs, err := c.Storage.OpenBlobs(ctx, g.DataDir)
	if err != nil {
		return nil, err
	}
	cat := catalog.NewEncrypted(blobs, keys)
	if identity, err := cat.Identity(ctx); identity == "" {
		workspaces, listErr := iters.Collect(cat.Workspaces(ctx, events.Workspace{}))
		if len(workspaces) == 0 {
			return nil, cmp.Or(err, listErr, errors.New("no statemill server has used this blob store: check --blob-url and --data-dir"))
		}
	}
	return maintenance.Verifier{Catalog: cat, Schemas: c.Storage.Schemas(blobs), Tokens: auth.New("", blobs)}.Verify(ctx), nil
}
