package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Queue is one kind of work. Its value is the name of its JetStream consumer.
type Queue string

// The queues.
const (
	// Events holds persist events from NATS.
	Events Queue = "events"
	// Live holds the ledger's versions, to be rendered.
	Live Queue = "live"
	// Recent holds history to be rendered that someone may be waiting for.
	Recent Queue = "recent"
	// Bulk holds history to be rendered when there is time.
	Bulk Queue = "bulk"
	// Wake holds one message for each workspace that may have something to publish.
	Wake Queue = "wake"
)

// Queues lists every queue.
func Queues() []Queue { return []Queue{Events, Live, Recent, Bulk, Wake} }

// Stream returns the name of the stream that holds the queue's jobs.
func (q Queue) Stream() string {
	stream, _ := q.source()
	return stream
}

func (q Queue) source() (stream, filter string) {
	switch q {
	case Events:
		return eventStream, "statemill.persist.>"
	case Live:
		return ledgerStream, "statemill.ledger.*.*.version"
	case Wake:
		return wakeStream, "statemill.wake.>"
	case Recent, Bulk:
		return historyStream, "statemill.history." + string(q) + ".>"
	default:
		return activityStream, activitySubjects
	}
}

// Consumer returns the queue's consumer. A job whose worker is silent for a lease goes to another.
func (l *Ledger) Consumer(ctx context.Context, q Queue, lease time.Duration) (jetstream.Consumer, error) {
	return l.ConsumerSince(ctx, q, lease, time.Time{})
}

// ConsumerSince is Consumer for a webhook's queue, which has no job from before the webhook was made.
func (l *Ledger) ConsumerSince(ctx context.Context, q Queue, lease time.Duration, since time.Time) (jetstream.Consumer, error) {
	stream, filter := q.source()
	config := jetstream.ConsumerConfig{
		Durable:       string(q),
		FilterSubject: filter,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       lease,
		// Past MaxDeliver a job would vanish, and jobs that wait would use up MaxAckPending.
		MaxDeliver:    -1,
		MaxAckPending: -1,
		MaxWaiting:    4096,
	}
	if !since.IsZero() {
		// Once its webhook is deleted, nobody asks it for jobs, and NATS removes it.
		config.DeliverPolicy, config.OptStartTime, config.InactiveThreshold = jetstream.DeliverByStartTimePolicy, &since, renderedMaxAge
	}
	consumer, _, err := retryUntilAnswered(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
		return l.js.CreateOrUpdateConsumer(ctx, stream, config)
	})
	if err != nil {
		return nil, fmt.Errorf("setting up the %s queue: %w", q, err)
	}
	return consumer, nil
}

// Enqueue asks for a version to be rendered, through Recent or Bulk.
func (l *Ledger) Enqueue(ctx context.Context, q Queue, v record.Version) error {
	return l.EnqueueWithEvent(ctx, q, v, "")
}

// EnqueueWithEvent is Enqueue for a render that is to be announced under an event's ID, unless that is "".
func (l *Ledger) EnqueueWithEvent(ctx context.Context, q Queue, v record.Version, eventID string) error {
	data, err := record.Encode(record.Job{Version: &v, EventID: eventID})
	if err == nil {
		err = l.publish(ctx, subject("history."+string(q), v.Workspace), data)
	}
	if err != nil {
		return fmt.Errorf("queueing %s@%s: %w", v.Workspace, v.ID, err)
	}
	return nil
}

// QueueFor returns the queue in which to render a version again. Someone may be waiting for a live one.
func QueueFor(v record.Version) Queue {
	if v.Live() {
		return Recent
	}
	return Bulk
}

// IsLiveJob reports whether a job's subject is one of Live's.
func IsLiveJob(subject string) bool { return strings.HasPrefix(subject, "statemill.ledger.") }

// DecodeJob returns the version in a message from Live, Recent or Bulk.
func DecodeJob(data []byte) (record.Version, error) {
	head, err := record.Decode[record.Head](data)
	if err != nil {
		return record.Version{}, err
	}
	if head.Version == nil {
		return record.Version{}, errors.New("it names no version")
	}
	return *head.Version, nil
}

// Wake tells the publishers to look at a workspace.
func (l *Ledger) Wake(ctx context.Context, ws events.Workspace) error {
	if err := l.publish(ctx, subject("wake", ws), nil); err != nil {
		return fmt.Errorf("waking the publisher of %s: %w", ws, err)
	}
	return nil
}

// WorkspaceOf returns the workspace in the subject of a message from Wake or Events.
func WorkspaceOf(subject string) (events.Workspace, error) {
	parts := strings.SplitN(subject, ".", 4)
	return events.ParseWorkspace(strings.Join(parts[min(2, len(parts)):], "/"))
}

// Announce publishes a Rendered event.
func (l *Ledger) Announce(ctx context.Context, event events.Rendered) error {
	data, err := json.Marshal(event)
	if err == nil {
		err = l.publish(ctx, event.Subject(), data)
	}
	if err != nil {
		return fmt.Errorf("announcing %s@%s: %w", event.Workspace, event.VersionID, err)
	}
	return nil
}

// OldestEvent returns the first persist event that is still queued on a subject, or nil.
func (l *Ledger) OldestEvent(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return firstMessage(ctx, l.events, subject, 1)
}

// DropEvent removes a persist event that has been dealt with.
func (l *Ledger) DropEvent(ctx context.Context, seq uint64) error {
	err := l.events.DeleteMsg(ctx, seq)
	if err != nil {
		// Another replica may have been quicker.
		if _, gone := l.events.GetMsg(ctx, seq); errors.Is(gone, jetstream.ErrMsgNotFound) {
			return nil
		}
	}
	return err
}
