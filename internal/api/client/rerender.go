package client

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/pkg/events"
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

// One queues a version ahead of bulk work, if it is selected, and returns how many it queued.
func (r Rerenderer) One(ctx context.Context, ws events.Workspace, id string) (int, error) {
	v, err := r.Client.Version(ctx, ws, id)
	if err != nil || !r.selects(v) {
		return 0, err
	}
	return 1, r.Client.Rerender(ctx, ws, v.ID, false, r.Notify)
}

// All queues the selected versions of the workspaces that match as bulk work, and returns how many.
func (r Rerenderer) All(ctx context.Context, covered pattern.Pattern) (queued int, err error) {
	var damaged []error
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	group.Go(func() error {
		matched := false
		for ws, err := range r.Client.Matching(ctx, covered) {
			if err != nil {
				return err
			}
			matched = true
			for v, err := range r.Client.Versions(ctx, ws.Name) {
				if err != nil {
					return err
				}
				if v.SHA256 == "" {
					damaged = append(damaged, fmt.Errorf("%s@%s was not queued: %s", v.Workspace, v.ID, v.Render.Message))
				} else if r.selects(v) {
					queued++
					group.Go(func() error { return r.Client.Rerender(ctx, v.Workspace, v.ID, true, r.Notify) })
				}
			}
		}
		if !matched {
			return fmt.Errorf("no workspace matches %q; `statemill status` lists them", covered)
		}
		return nil
	})
	err = group.Wait()
	return queued, errors.Join(append(damaged, err)...)
}
