package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

type rerenderCmd struct {
	Target string              `arg:"" default:"*" help:"Workspaces, such as acme/prod or acme/*, or one version as WORKSPACE@ID (default: every workspace)."`
	Below  *jsonstate.Fidelity `enum:"exact,inferred" placeholder:"FIDELITY" help:"Only versions below this fidelity: ${enum}."`
	Notify bool                `env:"STATEMILL_RERENDER_NOTIFY" help:"Send an event, and so call the webhooks, for each version."`
}

func (*rerenderCmd) Help() string {
	return "The server does this by itself when a schema arrives; it is for after an upgrade of statemill. " +
		"What is already on the platform does not change.\n\n" +
		example("statemill rerender 'acme/*' --below exact", "statemill rerender acme/prod@latest")
}

func (c *rerenderCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	name, id, one := strings.Cut(c.Target, "@")
	covered, err := pattern.Parse(name)
	var ws events.Workspace
	if one {
		ws, err = events.ParseWorkspace(name)
	}
	switch {
	case err != nil:
		return command.Usagef("%v", err)
	case one && id == "":
		return command.Usagef("give a version's ID, or latest, after the @")
	}
	server, err := g.client()
	if err != nil {
		return err
	}
	queued, rerenderer := 0, client.Rerenderer{Client: server, Below: c.Below, Notify: c.Notify}
	if one {
		queued, err = rerenderer.One(ctx, ws, id)
	} else {
		queued, err = rerenderer.All(ctx, covered)
	}
	if err == nil {
		fmt.Fprintf(console.Out, "queued %s\n", display.Count(queued, "version"))
	}
	return err
}
