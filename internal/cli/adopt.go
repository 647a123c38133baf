package cli

import (
	"context"
	"fmt"
	"io"
	"math"

	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/client"
	"github.com/statemill/statemill/internal/printable"
	"github.com/statemill/statemill/internal/wiring"
	"github.com/statemill/statemill/pkg/events"
)

type adoptCmd struct {
	Workspace events.Workspace `arg:"" help:"The workspace, as org/name."`
	Platform  wiring.Platform  `embed:""`
}

func (*adoptCmd) Help() string {
	return "This moves a workspace to the backend with its lineage and serial, or makes a diverged one take the platform's side. " +
		"Versions that were waiting are kept, and are never published.\n\n" + example("TFE_TOKEN=... statemill adopt acme/prod")
}

func (c *adoptCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	source, err := c.Platform.Connect(0)
	if err != nil {
		return err
	}
	defer source.Close()
	remote, err := source.Workspace(ctx, c.Workspace.Org, c.Workspace.Name)
	if err != nil {
		return fmt.Errorf("%s on %s: %w", c.Workspace, source.Host(), err)
	}
	current, found, err := source.Current(ctx, remote)
	if err != nil {
		return err
	}
	if !found {
		return fmt.Errorf("%s has no state on %s, so there is nothing to adopt; its first apply through the backend can be published as it is", c.Workspace, source.Host())
	}
	// The server enforces its own limit on the size.
	written, err := server.Adopt(ctx, c.Workspace, current.ID, current.RunID, func() (io.Reader, error) {
		return source.Download(ctx, current.Raw, math.MaxInt64-1)
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(console.Out, "%s@%s: adopted %s, serial %d\n", c.Workspace, written.ID, printable.Escape(current.ID), written.Serial)
	if remote.Lock.Held {
		console.Notef("the workspace is locked on %s. If the holder writes state there, adopt it again", source.Host())
	}
	return nil
}
