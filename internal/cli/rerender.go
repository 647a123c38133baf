package cli

import (
	"context"
	"fmt"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/pkg/jsonstate"
)

type rerenderCmd struct {
	Target target              `arg:"" default:"*" help:"Workspaces, such as acme/prod or acme/*, or one version as WORKSPACE@ID (default: every workspace)."`
	Below  *jsonstate.Fidelity `enum:"exact,inferred" placeholder:"FIDELITY" help:"Only versions below this fidelity: ${enum}."`
	Notify bool                `env:"STATEMILL_RERENDER_NOTIFY" help:"Send an event, and so call the webhooks, for each version."`
}

func (*rerenderCmd) Help() string {
	return "The server does this by itself when a schema arrives; it is for after an upgrade of statemill. " +
		"What is already on the platform does not change.\n\n" +
		example("statemill rerender 'acme/*' --below exact", "statemill rerender acme/prod@latest")
}

func (c *rerenderCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	queued, err := client.Rerenderer{Client: server, Below: c.Below, Notify: c.Notify}.Queue(ctx, c.Target.Ref, c.Target.pattern)
	if err == nil {
		fmt.Fprintf(console.Out, "queued %s\n", display.Count(queued, "version"))
	}
	return err
}
