package cli

import (
	"context"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/pkg/events"
)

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
