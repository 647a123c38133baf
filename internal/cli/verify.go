package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/maintenance"
	"github.com/statemill/statemill/internal/printable"
	"github.com/statemill/statemill/internal/wiring"
)

type verifyCmd struct {
	Offline bool           `help:"Read the blob store directly, as for a backup. The ledger is not checked."`
	Storage wiring.Storage `embed:"" group:"With --offline"`
	listing
}

func (*verifyCmd) Help() string {
	return "It exits with 1 if anything is damaged, and changes nothing.\n\n" + example("statemill verify", "statemill verify --offline --blob-url ./backup/blobs")
}

func (c *verifyCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	results, err := c.results(ctx, g)
	if err != nil {
		return err
	}
	workspaces, versions, faults := 0, 0, 0
	for result, err := range results {
		if err == nil && c.JSON {
			err = json.NewEncoder(console.Out).Encode(result)
		}
		if err != nil {
			return err
		}
		if result.Versions > 0 {
			workspaces, versions = workspaces+1, versions+result.Versions
		}
		for _, f := range result.Findings {
			kind := "note"
			if f.Damage {
				kind, faults = "damage", faults+1
			}
			if place := strings.Trim(result.Workspace.String()+"@"+f.VersionID, "/@"); !c.JSON {
				fmt.Fprintf(console.Out, "%s: %s: %s\n", kind, cmp.Or(place, "shared"), printable.Escape(f.Message))
			}
		}
	}
	summary := fmt.Sprintf("checked %s in %s", pluralize(versions, "version"), pluralize(workspaces, "workspace"))
	if faults > 0 {
		return fmt.Errorf("%s, and found %s", summary, pluralize(faults, "fault"))
	}
	console.Notef("%s, and found no damage", summary)
	return nil
}

func (c *verifyCmd) results(ctx context.Context, g *globals) (iter.Seq2[api.Verified, error], error) {
	if !c.Offline {
		client, err := g.client()
		if err != nil {
			return nil, err
		}
		return client.Verify(ctx), nil
	}
	blobs, err := c.Storage.OpenBlobs(ctx, g.DataDir)
	if err != nil {
		return nil, err
	}
	cat := catalog.New(blobs)
	if identity, err := cat.Identity(ctx); identity == "" {
		return nil, cmp.Or(err, errors.New("no statemill server has used this blob store: check --blob-url and --data-dir"))
	}
	return maintenance.Verifier{Catalog: cat, Schemas: c.Storage.Schemas(blobs), Tokens: auth.New("", blobs)}.Verify(ctx), nil
}
