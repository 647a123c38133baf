package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/printable"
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
	return c.printFindings(console, results)
}

// printFindings fails if any damage remains.
func (c listing) printFindings(console *command.Console, results iter.Seq2[api.Verified, error]) error {
	workspaces, versions, faults, repairs := 0, 0, 0, 0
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
		for _, use := range result.Keys {
			if !c.JSON {
				fmt.Fprintln(console.Out, describeKeyUse(use))
			}
		}
		for _, f := range result.Findings {
			if f.Repaired {
				repairs++
			} else if f.Damage {
				faults++
			}
			if !c.JSON {
				printFinding(console.Out, result.Workspace, f)
			}
		}
	}
	summary := fmt.Sprintf("checked %s in %s", pluralize(versions, "version"), pluralize(workspaces, "workspace"))
	found := "found"
	if repairs > 0 {
		summary, found = summary+", made "+pluralize(repairs, "repair"), "left"
	}
	if faults > 0 {
		return fmt.Errorf("%s, and %s %s", summary, found, pluralize(faults, "fault"))
	}
	console.Notef("%s, and %s no damage", summary, found)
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

func printFinding(w io.Writer, ws events.Workspace, f api.Finding) {
	kind := "note"
	switch {
	case f.Repaired:
		kind = "repaired"
	case f.Damage:
		kind = "damage"
	}
	place := strings.Trim(ws.String()+"@"+f.VersionID, "/@")
	fmt.Fprintf(w, "%s: %s: %s\n", kind, cmp.Or(place, "shared"), printable.Escape(f.Message))
}
