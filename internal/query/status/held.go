package status

import (
	"context"
	"maps"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Held says why each workspace that a publisher covers is not being published, if it is not.
func (r *Reporter) Held(ctx context.Context) (map[events.Workspace]record.Hold, error) {
	published, _, err := r.ledger.Registers.PublishPatterns().Get(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case tracker := <-r.holds:
		defer func() { r.holds <- tracker }()
		held, err := tracker.Read(ctx)
		held = maps.Clone(held)
		maps.DeleteFunc(held, func(ws events.Workspace, _ record.Hold) bool { return !published.Match(ws) })
		return held, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
