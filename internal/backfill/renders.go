package backfill

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/pkg/events"
)

var errNotQueued = errors.New("it is not rendered, and the server has no render left to do; see `statemill failed`")

// Inspect finds out how the stored items have been rendered so far.
func (s *Server) Inspect(ctx context.Context, items []*Item, workers int) error {
	return forEach(ctx, workers, byWorkspace(filter(items, (*Item).stored)), func(ctx context.Context, group []*Item) error {
		versions, err := s.versions(ctx, group[0].Workspace)
		renders := map[string]api.Render{}
		for _, v := range versions {
			renders[v.ID] = v.Render
		}
		for _, it := range group {
			it.render = renders[it.storedAs]
		}
		return err
	})
}

// Unrendered returns the stored items that are not known to have been rendered.
func Unrendered(items []*Item) []*Item {
	return filter(items, func(it *Item) bool { return it.stored() && pending(it.render) })
}

func pending(r api.Render) bool { return r.Status == "" || r.Status == api.RenderPending }

// Await returns once the items have been rendered. It asks about one at a time, so that asking
// takes little from the renderers.
func (s *Server) Await(ctx context.Context, items []*Item, done func(*Item)) error {
	for _, it := range items {
		var err error
		if it.render, err = s.awaitRender(ctx, it.Workspace, it.storedAs); errors.Is(err, errNotQueued) {
			it.end(err)
		} else if err != nil {
			return err
		}
		done(it)
	}
	return nil
}

func (s *Server) awaitRender(ctx context.Context, ws events.Workspace, id string) (api.Render, error) {
	for try, idle := 0, false; ; try++ {
		v, err := ask(ctx, s, func() (api.Version, error) { return s.client.Version(ctx, ws, id) })
		// After an interrupted write, it is the renderer that stores the record.
		if reply, answered := errors.AsType[*api.Error](err); answered && reply.Status == http.StatusNotFound {
			err = nil
		}
		switch {
		case err != nil || !pending(v.Render):
			return v.Render, err
		case idle:
			return v.Render, errNotQueued
		case try >= tries:
			if idle, err = s.idle(ctx); err != nil {
				return v.Render, err
			}
		}
		if err := pause(ctx, try); err != nil {
			return v.Render, err
		}
	}
}

// idle reports whether the render queues are empty.
func (s *Server) idle(ctx context.Context) (bool, error) {
	status, err := ask(ctx, s, func() (api.Status, error) { return s.client.Status(ctx) })
	return !slices.ContainsFunc(status.Queues, func(b ledger.Backlog) bool {
		return b.Jobs > 0 && (b.Queue == ledger.Live || b.Queue == ledger.Recent || b.Queue == ledger.Bulk)
	}), err
}
