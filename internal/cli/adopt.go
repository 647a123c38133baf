package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/pipeline/publish"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/pkg/events"
)

type adoptCmd struct {
	Workspace events.Workspace `arg:"" help:"The workspace, as org/name."`
	DryRun    bool             `env:"STATEMILL_ADOPT_DRY_RUN" help:"Show which versions would stay unpublished, and change nothing."`
	Yes       bool             `env:"STATEMILL_ADOPT_YES" help:"On a terminal, do not ask."`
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
	if err := c.checkSpelling(ctx, server); err != nil {
		return err
	}
	if err := c.confirmAbandoning(ctx, server, console); err != nil {
		return err
	}
	if c.DryRun {
		fmt.Fprintf(console.Out, "Plan: make %s (serial %d) the head of %s.\n", printable.Escape(current.ID), current.Serial, c.Workspace)
		return nil
	}
	// The server enforces its own limit on the size.
	written, err := server.Adopt(ctx, c.Workspace, current.ID, current.RunID, func() (io.Reader, error) {
		return source.Download(ctx, current.Raw, math.MaxInt64-1)
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(console.Out, "%s@%s: adopted %s, serial %d\n", c.Workspace, written.ID, printable.Escape(current.ID), written.Serial)
	if counted := uint64(max(0, current.Serial)); counted > written.Serial {
		console.Notef("the platform counts this state as serial %d, but the file says %d, so it will refuse the next %s. Before the next apply, %s",
			counted, written.Serial, display.Count(int(counted-written.Serial), "version"), publish.EditStateAdvice(fmt.Sprintf("its serial to at least %d", counted+1)))
	}
	if remote.Lock.Held {
		console.Notef("the workspace is locked on %s. If the holder writes state there, adopt it again", source.Host())
	}
	return nil
}

// checkSpelling keeps one workspace on the platform from becoming two here. Adopting into the other
// spelling instead would leave the backend address that the user has in mind with no state.
func (c *adoptCmd) checkSpelling(ctx context.Context, server *client.Client) error {
	spellings, err := server.Names(ctx, pattern.AnyCase(c.Workspace.String()))
	if err != nil || len(spellings) == 0 || slices.Contains(spellings, c.Workspace) {
		return err
	}
	return fmt.Errorf("the platform ignores case, and statemill already has this workspace as %s. Run `statemill adopt %[1]s`, and use that name in the backend's address", spellings[0])
}

func (c *adoptCmd) confirmAbandoning(ctx context.Context, server *client.Client, console *command.Console) error {
	waiting, err := server.Waiting(ctx, c.Workspace)
	if err != nil || len(waiting) == 0 {
		return err
	}
	console.Notef("this leaves %s unpublished. Terraform will get the platform's state, which may lack their changes:", display.Count(len(waiting), "version"))
	for _, v := range waiting {
		fmt.Fprintf(console.Err, "  %s, serial %d, %s\n", v.ID, v.Serial, display.Time(v.Time))
	}
	if !c.Yes && !c.DryRun && display.IsTerminal(console.In) && !confirm(ctx, console, "Adopt it?") {
		return errors.New("adopted nothing")
	}
	return nil
}
