package ledger

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/helpers/retry"
)

// ErrConflict means that someone else wrote first. Read again, and decide again.
var ErrConflict = errors.New("lost a race with another writer")

var errBehind = errors.New("the NATS server that answered is behind the others")

const (
	// JetStream's answer while another conditional write on the subject is being replicated.
	codeWriteInFlight jetstream.ErrorCode = 10164
	// JetStream's answer while a stream has no leader.
	codeUnavailable jetstream.ErrorCode = 10008

	attemptTimeout = 3 * time.Second
	// retryTimeout is longer than a leader election, and shorter than Terraform's timeout.
	retryTimeout = 15 * time.Second
)

// isUnanswered reports whether JetStream may or may not have acted.
func isUnanswered(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, nats.ErrDisconnected) ||
		errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse) || hasCode(err, codeUnavailable) ||
		errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, errBehind)
}

func hasCode(err error, code jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.ErrorCode == code
}

// retryUntilAnswered repeats an idempotent call until JetStream gives a definite answer. inDoubt is
// true if an earlier attempt may have taken effect.
func retryUntilAnswered[T any](ctx context.Context, call func(context.Context) (T, error)) (result T, inDoubt bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	retryable := func(err error) bool { return isUnanswered(err) || hasCode(err, codeWriteInFlight) }
	result, err = retry.Do(ctx, retry.Policy{First: time.Millisecond, Max: 250 * time.Millisecond}, retryable, func() (T, error) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		result, err := call(attempt)
		inDoubt = inDoubt || isUnanswered(err)
		return result, err
	})
	return result, inDoubt, err
}

// send makes one attempt at a write. Every write to a stream goes through it.
func (l *Ledger) send(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if err := CheckServer(l.js.Conn()); err != nil {
		return nil, err
	}
	// The client's own retries would skip that check.
	return l.js.PublishMsg(ctx, msg, append(slices.Clip(opts), jetstream.WithRetryAttempts(0))...)
}

// publish appends a message that may be delivered twice.
func (l *Ledger) publish(ctx context.Context, subject string, data []byte) error {
	_, _, err := retryUntilAnswered(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return l.send(ctx, &nats.Msg{Subject: subject, Data: data})
	})
	return err
}

// publishIf appends a message if the last one that matches filter has sequence last, and returns its
// sequence. Repeating it is safe, since at most one attempt can pass the check.
func (l *Ledger) publishIf(ctx context.Context, stream jetstream.Stream, msg *nats.Msg, filter string, last uint64, opts ...jetstream.PublishOpt) (uint64, error) {
	opts = append(opts, jetstream.WithExpectLastSequenceForSubject(last, filter))
	ack, inDoubt, err := retryUntilAnswered(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return l.send(ctx, msg, opts...)
	})
	switch {
	case err == nil:
		return ack.Sequence, nil
	case !hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence):
		return 0, err
	case !inDoubt:
		return 0, ErrConflict
	}
	// The write that won may be this call's own earlier attempt. Some message must follow last, so
	// a server that finds none is a former leader, and is asked again.
	winner, _, err := retryUntilAnswered(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		winner, err := stream.GetMsg(ctx, last+1, jetstream.WithGetMsgSubject(filter))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			err = errBehind
		}
		return winner, err
	})
	if err != nil {
		return 0, err
	}
	if winner.Subject != msg.Subject || !bytes.Equal(winner.Data, msg.Data) {
		return 0, ErrConflict
	}
	return winner.Sequence, nil
}

// firstMessage returns the first message on a subject from a sequence on, or nil.
func firstMessage(ctx context.Context, stream jetstream.Stream, subject string, from uint64) (*jetstream.RawStreamMsg, error) {
	return read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	})
}

// lastMessage returns the last message on a subject, or nil.
func lastMessage(ctx context.Context, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	return read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return stream.GetLastMsgForSubject(ctx, subject)
	})
}

func read(ctx context.Context, get func(context.Context) (*jetstream.RawStreamMsg, error)) (*jetstream.RawStreamMsg, error) {
	msg, _, err := retryUntilAnswered(ctx, get)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return msg, err
}
