package ledger

import (
	"context"

	"github.com/nats-io/nats.go"
)

// No stream has this subject. A hint that is lost only delays a poll until its time.
const pollHintSubject = "statemill.hint.poll"

// HintPoll tells whichever replica follows buckets that one may have changed.
func (l *Ledger) HintPoll() error { return l.js.Conn().Publish(pollHintSubject, nil) }

// PollHints delivers the hints until ctx ends. Those that nobody has read yet count as one.
func (l *Ledger) PollHints(ctx context.Context) (<-chan struct{}, error) {
	hints := make(chan struct{}, 1)
	err := l.listen(ctx, pollHintSubject, func(*nats.Msg) {
		select {
		case hints <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return nil, err
	}
	return hints, nil
}

// listen passes a subject's messages to handle until ctx ends.
func (l *Ledger) listen(ctx context.Context, subject string, handle nats.MsgHandler) error {
	subscription, err := l.js.Conn().Subscribe(subject, handle)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	}
	return err
}
