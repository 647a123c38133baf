package register

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/statemill/statemill/internal/helpers/loop"
)

// No stream has this subject. A hint that is lost only delays a poll until its time.
const pollHintSubject = "statemill.hint.poll"

// HintPoll tells whichever replica follows buckets that one may have changed.
func (rs *Registers) HintPoll() error { return rs.streams.JS.Conn().Publish(pollHintSubject, nil) }

// PollHints delivers the hints until ctx ends. Those that nobody has read yet count as one.
func (rs *Registers) PollHints(ctx context.Context) (loop.Signal, error) {
	hints := loop.NewSignal()
	return hints, rs.streams.Listen(ctx, pollHintSubject, func(*nats.Msg) { hints.Send() })
}
