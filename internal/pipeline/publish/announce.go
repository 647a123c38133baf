package publish

import (
	"context"
	"time"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
)

// announceStop sends an event if a workspace has stopped or resumed since the last one, and reports
// whether it did. The cursor records that afterwards, so a crash can only repeat the event.
func (p *Publisher) announceStop(ctx context.Context, ws events.Workspace, cursor record.Cursor, rev register.Revision) (bool, error) {
	event, since := record.Event{Workspace: ws}, cursor.AnnouncedStop
	switch hold := cursor.Hold; {
	case cursor.Stopped() && hold.Reason != record.ReasonDeleting && !hold.Since.Equal(cursor.AnnouncedStop):
		event.Type, event.Time, event.Reason, event.Message = record.PublishingStopped, hold.Since, hold.Reason, hold.Message
		since, cursor.AnnouncedStop = hold.Since, hold.Since
	case !cursor.Stopped() && !since.IsZero():
		event.Type, event.Time, cursor.AnnouncedStop = record.PublishingResumed, time.Now().UTC(), time.Time{}
	default:
		return false, nil
	}
	event.ID = record.EventID(event.Type, ws, since.Format(time.RFC3339Nano))
	if err := p.Ledger.Queues.AddEvent(ctx, event); err != nil {
		return false, err
	}
	_, err := p.Ledger.Registers.Cursor(ws).Set(ctx, cursor, rev)
	return true, err
}
