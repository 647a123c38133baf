package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/pipeline/maintenance"
	"github.com/statemill/statemill/internal/server/wiring"
)

type recoverCmd struct {
	Settings wiring.Recovery `embed:""`
}

func (*recoverCmd) Help() string {
	return "Stop the servers first, and give this their storage and NATS settings. It is safe to repeat.\n\n" +
		example("statemill recover", "statemill recover --nats-url nats://nats:4222 --nats-replicas 3 --blob-url 's3://acme-statemill?region=eu-west-1'")
}

func (c *recoverCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	workspaces, versions, losses := 0, 0, 0
	err := c.Settings.Recover(ctx, g.DataDir, func(r maintenance.Recovered) {
		workspaces, versions = workspaces+1, versions+r.Versions
		fmt.Fprintf(console.Out, "%s: %s, %d put back in the ledger, %d to render; head %s\n",
			r.Workspace, display.Count(r.Versions, "version"), r.Restored, r.Queued, cmp.Or(r.Head, "none"))
		for _, f := range r.Findings {
			display.Finding(console.Out, r.Workspace, f)
			if !f.Repaired {
				losses++
			}
		}
	})
	if err != nil {
		return err
	}
	console.Notef("recovered %s in %s. Locks that NATS lost are not recovered: let running applies end, then start the servers", display.Count(versions, "version"), display.Count(workspaces, "workspace"))
	if losses > 0 {
		return fmt.Errorf("%s could not be read. The servers will start, and serve no older head in its place", display.Count(losses, "version"))
	}
	return nil
}
