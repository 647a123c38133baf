package status

import (
	"context"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Held says why each workspace that a publisher covers is not being published, if it is not.
func (r *Reporter) Held(ctx context.Context) (map[events.Workspace]record.Hold, error) {
	published, _, err := r.ledger.Registers.PublishPatterns().Get(ctx)
	if err != nil {
		return nil, err
	}
	return r.holds.Read(ctx, published)
}
