package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/cli/display"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/pkg/events"
)

type failedCmd struct {
	Discard []string `placeholder:"ID" help:"Forget this job instead of listing. A refused event's state is then gone for good."`
	listing
}

func (*failedCmd) Help() string {
	return example("statemill failed", "statemill failed --discard e-5f0c2a9b7d1e4c3a8b60")
}

func (c *failedCmd) Run(ctx context.Context, server *client.Client, console *command.Console) error {
	for _, id := range c.Discard {
		if err := server.DiscardFailure(ctx, id); err != nil {
			return err
		}
		console.Notef("discarded %s", id)
	}
	if len(c.Discard) > 0 {
		return nil
	}
	return display.List(console, c.JSON, server.Failures(ctx), display.Table[api.Failure]{
		Heading: "ID\tTIME\tSTAGE\tWORKSPACE\tVERSION\tREASON\tWHY",
		Empty:   "no job has failed",
		Row: func(f api.Failure) []string {
			return []string{f.ID, display.Time(f.Time), f.Stage, strings.Trim(f.Workspace.String(), "/"), f.VersionID, f.Reason, f.Message}
		},
	})
}

type retryCmd struct {
	Target      string `arg:"" optional:"" help:"A workspace to resume, as org/name, or the ID of a failed job."`
	Skip        string `xor:"skip" placeholder:"ID" help:"Leave this version of the workspace unpublished."`
	SkipWaiting bool   `xor:"skip" help:"Leave every version that is waiting now unpublished."`
	All         bool   `help:"Run every failed job again."`
}

func (*retryCmd) Help() string {
	return example("statemill retry acme/prod", "statemill retry acme/prod --skip v-k3x7q2m5n4p6r2st", "statemill retry --all")
}

func (c *retryCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	named := strings.Contains(c.Target, "/")
	ws, err := events.ParseWorkspace(c.Target)
	switch {
	case c.All == (c.Target != ""):
		return command.Usagef("give a workspace, a failed job's ID, or --all")
	case (named || c.Skip != "" || c.SkipWaiting) && err != nil:
		return command.Usagef("%v", err)
	}
	client, err := g.client()
	if err != nil {
		return err
	}
	done := "running " + c.Target + " again"
	switch {
	case c.All:
		return retryAll(ctx, client, console)
	case c.SkipWaiting:
		return skipWaiting(ctx, client, ws, console)
	case c.Skip != "":
		err, done = client.Skip(ctx, ws, c.Skip), fmt.Sprintf("skipped %s and resumed %s", c.Skip, ws)
	case named:
		err, done = client.Resume(ctx, ws), "resumed "+c.Target
	default:
		err = client.RetryFailure(ctx, c.Target)
	}
	if err == nil {
		console.Notef("%s", done)
	}
	return err
}

// skipWaiting goes newest first, so that the workspace stays stopped until the last.
func skipWaiting(ctx context.Context, server *client.Client, ws events.Workspace, console *command.Console) error {
	waiting, err := server.Waiting(ctx, ws)
	if err != nil {
		return err
	}
	for _, v := range waiting {
		if err := server.Skip(ctx, ws, v.ID); err != nil {
			return err
		}
		console.Notef("skipped %s, serial %d", v.ID, v.Serial)
	}
	if len(waiting) == 0 {
		console.Notef("no version of %s is waiting to be published", ws)
	}
	return nil
}

// retryAll goes oldest first, so that a workspace's refused events keep their order.
func retryAll(ctx context.Context, server *client.Client, console *command.Console) error {
	failures, err := iters.Collect(server.Failures(ctx))
	if err != nil {
		return err
	}
	slices.SortFunc(failures, func(a, b api.Failure) int { return a.Time.Compare(b.Time) })
	var errs []error
	for _, f := range failures {
		if err := server.RetryFailure(ctx, f.ID); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", f.ID, err))
		}
	}
	console.Notef("running %d of %d failed jobs again", len(failures)-len(errs), len(failures))
	return errors.Join(errs...)
}
