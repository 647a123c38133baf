package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/pipeline/replay"
	"github.com/statemill/statemill/internal/server/wiring"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

type replayCmd struct {
	Workspace   events.Workspace     `arg:"" help:"The workspace whose history to send, as org/name."`
	To          events.Workspace     `required:"" env:"STATEMILL_REPLAY_TO" placeholder:"ORG/NAME" help:"The workspace on the platform. It must exist, and have no state."`
	From        string               `env:"STATEMILL_REPLAY_FROM" placeholder:"ID" help:"The first version to send (default: the oldest)."`
	MinFidelity jsonstate.Fidelity   `enum:"exact,inferred,partial" default:"inferred" help:"Refuse to start if any JSON state is below this fidelity: ${enum}."`
	DryRun      bool                 `help:"Show the plan, and send nothing."`
	Yes         bool                 `help:"On a terminal, do not ask before sending."`
	Rate        float64              `default:"20" placeholder:"N" help:"API requests a second; 0 is as many as the platform allows (default: ${default})."`
	Platform    wiring.Platform      `embed:""`
	User        wiring.DedicatedUser `embed:""`
}

func (*replayCmd) Help() string {
	return "Versions go oldest first, with their serials, lineage and JSON state. The platform cannot take them back. Run it again to resume.\n\n" +
		example("TFE_TOKEN=... statemill replay acme-state/prod-vpc --to acme/prod-vpc --dry-run")
}

func (c *replayCmd) Run(ctx context.Context, server *client.Client, console *command.Console) (err error) {
	if c.Rate < 0 {
		return command.Usagef("--rate must be 0 or more")
	}
	job := replay.Replay{Workspace: c.Workspace, To: c.To, From: c.From, MinFidelity: c.MinFidelity, DedicatedUser: c.User.Dedicated}
	if job.Client, err = c.Platform.Connect(c.Rate); err != nil {
		return err
	}
	defer job.Client.Close()
	progress := display.NewProgress(console)
	if job.Server, err = server.Retrying(ctx, progress.Notef); err != nil {
		return err
	}
	plan, err := job.Plan(ctx)
	if err != nil {
		return explainInterruption(ctx, err)
	}
	if err := c.show(console, plan, job.Client.Host()); err != nil || c.DryRun {
		return err
	}
	if len(plan.Send) > 0 && !c.Yes && display.IsTerminal(console.In) && !confirm(ctx, console, "The platform cannot take versions back. Send them?") {
		return errors.New("sent nothing")
	}

	sent, withJSON := 0, 0
	err = progress.During("sending", len(plan.Send), func() error {
		return job.Run(ctx, plan, func(hadJSON bool) {
			sent++
			if hadJSON {
				withJSON++
			}
			progress.Advance()
		})
	})
	fmt.Fprintf(console.Out, "Sent %s to %s, %d with JSON state.\n", display.Count(sent, "version"), c.To, withJSON)
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted. Run the same command again to resume")
	}
	return err
}

func (c *replayCmd) show(console *command.Console, plan *replay.Plan, host string) error {
	err := display.List(console, false, iters.Of(plan.Send, nil), display.Table[api.Version]{
		Heading: "ID\tSERIAL\tTIME\tJSON",
		Row: func(v api.Version) []string {
			return []string{v.ID, strconv.FormatUint(v.Serial, 10), display.Time(v.Time), display.Render(v.Render)}
		},
	})
	fmt.Fprintf(console.Out, "Plan: send %s of %s to %s on %s", display.Count(len(plan.Send), "version"), c.Workspace, c.To, host)
	if plan.Done > 0 {
		fmt.Fprintf(console.Out, ", which has the first %d", plan.Done)
	}
	fmt.Fprintln(console.Out, ".")
	return err
}
