package cli

import (
	"context"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/server/wiring"
)

type serveCmd struct {
	Settings wiring.Serve `embed:""`
}

func (*serveCmd) Help() string {
	return example("statemill serve --watch-bucket 's3://acme-state?region=eu-west-1'", "TFE_TOKEN=... statemill serve --publish 'acme/*'")
}

func (c *serveCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	return c.Settings.Serve(ctx, g.DataDir, console.Err)
}
