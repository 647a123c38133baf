package render

import (
	"context"

	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
)

// Again queues a stored version to be rendered again. A bulk job gives way to all other work. With
// notify, the render causes a new event.
func Again(ctx context.Context, l *ledger.Ledger, v record.Version, bulk, notify bool) error {
	q, eventID := queue.Recent, ""
	if bulk {
		q = queue.Bulk
	}
	if notify {
		eventID = record.EventID(record.VersionRendered, v.Workspace, record.NewID(v.ID))
	}
	return l.Queues.EnqueueWithEvent(ctx, q, v, eventID)
}
