package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/pkg/events"
)

type statusCmd struct {
	Workspace *events.Workspace `arg:"" optional:"" help:"One workspace, as org/name (default: all of them)."`
	listing
}

func (*statusCmd) Help() string {
	return example("statemill status", "statemill status acme/prod --json")
}

func (c *statusCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	workspaces := server.Matching(ctx, "*")
	if c.Workspace != nil {
		ws, err := server.Workspace(ctx, *c.Workspace)
		if err != nil {
			return err
		}
		workspaces = iters.Of([]api.Workspace{ws}, nil)
	} else if !c.JSON {
		status, err := server.Status(ctx)
		if err != nil {
			return err
		}
		missing, err := server.MissingSchemas(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(console.Out, "%s\n\n", strings.Join(append([]string{display.Pipeline(status)}, display.Fetching(missing)...), "\n"))
	}
	return display.List(console, c.JSON, workspaces, display.Workspaces)
}
