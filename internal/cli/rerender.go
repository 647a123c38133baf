package cli

import (
	"context"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

type rerenderCmd struct {
	Target string              `arg:"" default:"*" help:"Workspaces, such as acme/prod or acme/*, or one version as WORKSPACE@ID (default: every workspace)."`
	Below  *jsonstate.Fidelity `enum:"exact,inferred" placeholder:"FIDELITY" help:"Only versions below this fidelity: ${enum}."`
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
	client, err := g.client()
	if err != nil {
		return err
	}
	queued := 0
	if one {
		queued, err = c.queueOne(ctx, client, ws, id)
	} else {
		queued, err = c.queueAll(ctx, client, covered)
	}
	if err == nil {
		fmt.Fprintf(console.Out, "queued %s\n", counted(queued, "version"))
	}
	return err
}

func (c *rerenderCmd) selects(v api.Version) bool {
	return c.Below == nil || !v.Render.Fidelity.AtLeast(*c.Below)
}

func (c *rerenderCmd) queueOne(ctx context.Context, client *api.Client, ws events.Workspace, id string) (int, error) {
	v, err := client.Version(ctx, ws, id)
	if err != nil || !c.selects(v) {
		return 0, err
	}
	return 1, client.Rerender(ctx, ws, v.ID, false)
}

func (c *rerenderCmd) queueAll(ctx context.Context, client *api.Client, covered pattern.Pattern) (queued int, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	group.Go(func() error {
		matched := false
		for ws, err := range client.Workspaces(ctx) {
			if err != nil {
				return err
			}
			if !covered.Match(ws.Name) {
				continue
			}
			matched = true
			for v, err := range client.Versions(ctx, ws.Name) {
				if err != nil {
					return err
				}
				if c.selects(v) {
					queued++
					group.Go(func() error { return client.Rerender(ctx, v.Workspace, v.ID, true) })
				}
			}
		}
		if !matched {
			return fmt.Errorf("no workspace matches %q; `statemill status` lists them", covered)
		}
		return nil
	})
	err = group.Wait()
	return queued, err
}
