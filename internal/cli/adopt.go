package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/pipeline/adopt"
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
	plan, err := adopt.NewPlan(ctx, server, source, c.Workspace)
	if err != nil {
		return err
	}
	if len(plan.Abandoned) > 0 {
		console.Notef("this leaves %s unpublished. Terraform will get the platform's state, which may lack their changes:", display.Count(len(plan.Abandoned), "version"))
		for _, v := range plan.Abandoned {
			fmt.Fprintf(console.Err, "  %s, serial %d, %s\n", v.ID, v.Serial, display.Time(v.Time))
		}
		if !c.Yes && !c.DryRun && display.IsTerminal(console.In) && !confirm(ctx, console, "Adopt it?") {
			return errors.New("adopted nothing")
		}
	}
	if c.DryRun {
		fmt.Fprintf(console.Out, "Plan: make %s (serial %d) the head of %s.\n", printable.Escape(plan.Current.ID), plan.Current.Serial, c.Workspace)
		return nil
	}
	written, err := plan.Run(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(console.Out, "%s@%s: adopted %s, serial %d\n", c.Workspace, written.ID, printable.Escape(plan.Current.ID), written.Serial)
	if counted := uint64(max(0, plan.Current.Serial)); counted > written.Serial {
		console.Notef("the platform counts this state as serial %d, but the file says %d, so it will refuse the next %s. Before the next apply, %s",
			counted, written.Serial, display.Count(int(counted-written.Serial), "version"), publish.EditStateAdvice(fmt.Sprintf("its serial to at least %d", counted+1)))
	}
	if plan.Locked {
		console.Notef("the workspace is locked on %s. If the holder writes state there, adopt it again", source.Host())
	}
	return nil
}
