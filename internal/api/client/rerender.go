package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Rerenderer asks a server to render versions again.
type Rerenderer struct {
	Client *Client
	// Below, if set, leaves out the versions that have at least this fidelity.
	Below *jsonstate.Fidelity
	// Notify asks for an event for each render.
	Notify bool
}

func (r Rerenderer) selects(v api.Version) bool {
	return r.Below == nil || !v.Render.Fidelity.AtLeast(*r.Below)
}

// Queue queues one version ahead of bulk work or, given a pattern, those of the workspaces that match
// as bulk work. It returns how many were selected.
func (r Rerenderer) Queue(ctx context.Context, one api.Ref, covered pattern.Pattern) (int, error) {
	if covered != "" {
		return r.all(ctx, covered)
	}
	v, err := r.Client.Version(ctx, one.Workspace, one.ID)
	if err != nil || !r.selects(v) {
		return 0, err
	}
	return 1, r.Client.Rerender(ctx, v.Workspace, v.ID, false, r.Notify)
}

func (r Rerenderer) all(ctx context.Context, covered pattern.Pattern) (queued int, err error) {
	workspaces, err := r.Client.Names(ctx, covered)
	if len(workspaces) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("no workspace matches %q; `statemill status` lists them", covered))
	}
	var damaged []error
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	group.Go(func() error {
		for _, ws := range workspaces {
			for v, err := range r.Client.Versions(ctx, ws) {
				switch {
				case err != nil:
					return err
				case v.SHA256 == "":
					damaged = append(damaged, fmt.Errorf("%s@%s was not queued: %s", v.Workspace, v.ID, v.Render.Message))
				case r.selects(v):
					queued++
					group.Go(func() error { return r.Client.Rerender(ctx, v.Workspace, v.ID, true, r.Notify) })
				}
			}
		}
		return nil
	})
	err = group.Wait()
	return queued, errors.Join(append(damaged, err)...)
}
