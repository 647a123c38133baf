package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/record"
)

const activitySubjects = "statemill.activity.>"

// WebhookQueue holds every event, for one webhook to take at its own pace.
func WebhookQueue(w record.Webhook) Queue { return Queue("webhook-" + w.Name + "-" + w.ID) }

// EveryWebhookQueue is a glob over the names of the webhooks' queues.
const EveryWebhookQueue Queue = "webhook-*"

// WebhookChanges returns the register that is written whenever a webhook is made or deleted, so that
// replicas need not poll the blob store.
func (l *Ledger) WebhookChanges() Register[time.Time] { return NewRegister[time.Time](l, "webhooks") }

// AddEvent keeps an event for a week. A repeat within two minutes is usually dropped.
func (l *Ledger) AddEvent(ctx context.Context, e record.Event) error {
	data, err := record.Encode(e)
	if err == nil {
		_, _, err = retryUntilAnswered(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
			return l.send(ctx, &nats.Msg{Subject: subject("activity", e.Workspace), Data: data}, jetstream.WithMsgID(e.ID))
		})
	}
	if err != nil {
		return fmt.Errorf("storing the event %s of %s: %w", e.Type, e.Workspace, err)
	}
	return nil
}

// Why events cannot be read from a cursor.
var (
	ErrBadCursor = errors.New("the cursor is not one that statemill gave")
	ErrExpired   = errors.New("the cursor has expired, so some events after it may be gone: they are kept for a week, and are lost with NATS's data. " +
		"Catch up with `statemill versions`, and start again with no cursor")
)

// EventCursor is a place among the events. NATS counts from 1 again if it loses its data, so it has
// the time of that place too.
type EventCursor struct {
	seq  uint64
	Time time.Time
}

func (c EventCursor) String() string {
	return strconv.FormatUint(c.seq, 36) + "-" + strconv.FormatInt(c.Time.UnixNano(), 36)
}

// ParseEventCursor is the inverse of String.
func ParseEventCursor(text string) (EventCursor, error) {
	first, second, _ := strings.Cut(text, "-")
	seq, errSeq := strconv.ParseUint(first, 36, 63)
	nanoseconds, errTime := strconv.ParseInt(second, 36, 64)
	if errSeq != nil || errTime != nil {
		return EventCursor{}, ErrBadCursor
	}
	return EventCursor{seq, time.Unix(0, nanoseconds)}, nil
}

func (l *Ledger) activityInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	// A stream's own Info would write to its cache, which other goroutines read.
	stream, _, err := retryUntilAnswered(ctx, func(ctx context.Context) (jetstream.Stream, error) { return l.js.Stream(ctx, activityStream) })
	if err != nil {
		return nil, fmt.Errorf("reading stream %s: %w", activityStream, err)
	}
	return stream.CachedInfo(), nil
}

// EventRange returns the cursors before the oldest event that is kept and after the newest, and the time by NATS's clock.
func (l *Ledger) EventRange(ctx context.Context) (start, end EventCursor, now time.Time, _ error) {
	info, err := l.activityInfo(ctx)
	if err != nil {
		return start, end, now, err
	}
	start, end = EventCursor{max(info.State.FirstSeq, 1) - 1, info.TimeStamp}, EventCursor{info.State.LastSeq, info.State.LastTime}
	if info.State.Msgs == 0 {
		end = start
	}
	return start, end, info.TimeStamp, nil
}

// StoredEvent is an event, and the cursor after it.
type StoredEvent struct {
	record.Event
	Cursor EventCursor
}

// Events yields those after a cursor, oldest first. If any may be missing, its error is ErrExpired.
func (l *Ledger) Events(ctx context.Context, after EventCursor) iter.Seq2[StoredEvent, error] {
	return func(yield func(StoredEvent, error) bool) {
		if err := l.checkCursor(ctx, after); err != nil {
			yield(StoredEvent{}, err)
			return
		}
		last := after.seq
		for msg, err := range messages(ctx, l.activity, activitySubjects, last) {
			var e StoredEvent
			switch {
			case err != nil:
			case msg.Sequence != last+1:
				err = ErrExpired
			default:
				last, e.Cursor = msg.Sequence, EventCursor{msg.Sequence, msg.Time}
				e.Event, err = record.Decode[record.Event](msg.Data)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func (l *Ledger) checkCursor(ctx context.Context, c EventCursor) error {
	info, err := l.activityInfo(ctx)
	switch {
	case err != nil:
		return err
	case c.Time.Before(info.Created), c.seq > info.State.LastSeq, c.seq+1 < info.State.FirstSeq:
		return ErrExpired
	case c.seq < max(info.State.FirstSeq, 1):
		return nil
	}
	msg, err := firstMessage(ctx, l.activity, activitySubjects, c.seq)
	if msg != nil && msg.Sequence == c.seq && !msg.Time.Equal(c.Time) {
		return ErrExpired
	}
	return err
}
