package register

import (
	"context"

	"github.com/nats-io/nats.go"
)

// No stream has this subject. A hint that is lost only delays a poll until its time.
const pollHintSubject = "statemill.hint.poll"

// HintPoll tells whichever replica follows buckets that one may have changed.
func (rs *Registers) HintPoll() error { return rs.streams.JS.Conn().Publish(pollHintSubject, nil) }

// PollHints delivers the hints until ctx ends. Those that nobody has read yet count as one.
func (rs *Registers) PollHints(ctx context.Context) (<-chan struct{}, error) {
	hints := make(chan struct{}, 1)
	err := rs.streams.Listen(ctx, pollHintSubject, func(*nats.Msg) {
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
