// Package register is how processes coordinate: small shared values, leases on them, and news of what has changed.
package register

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/statemill/statemill/internal/store/streams"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/record"
)

const registerPrefix = "statemill.register."

// Registers is safe for many goroutines and many processes.
type Registers struct{ streams *streams.Streams }

// NewRegisters returns the registers that are kept in a set of streams.
func NewRegisters(s *streams.Streams) *Registers { return &Registers{s} }

// Register is one small value, shared by every process and changed by compare-and-set.
type Register[T any] struct {
	streams *streams.Streams
	subject string
}

// Revision identifies one value of a register. It is 0 for a register that was never set.
type Revision uint64

// New returns the register with a name, which must be valid as the end of a subject.
func New[T any](rs *Registers, name string) Register[T] {
	return Register[T]{rs.streams, registerPrefix + name}
}

// Get returns the value, or the zero value. On a cluster it may be out of date, which Set detects.
func (r Register[T]) Get(ctx context.Context) (value T, rev Revision, err error) {
	msg, err := streams.Last(ctx, r.streams.Registers, r.subject)
	if msg != nil {
		value, err = record.Decode[T](msg.Data)
		rev = Revision(msg.Sequence)
	}
	return value, rev, streams.Wrap(err, "reading %s", r.subject)
}

// Set stores value if the register is still at rev, and returns ErrConflict if not.
func (r Register[T]) Set(ctx context.Context, value T, rev Revision) (Revision, error) {
	seq, err := r.streams.PublishIf(ctx, r.streams.Registers, &nats.Msg{Subject: r.subject}, value, r.subject, uint64(rev))
	return Revision(seq), streams.Wrap(err, "writing %s", r.subject)
}

// Update applies change to the value, and again to a newer one for as long as another write comes first.
func (r Register[T]) Update(ctx context.Context, change func(*T)) error {
	return r.TryUpdate(ctx, func(value *T) error {
		change(value)
		return nil
	})
}

// TryUpdate is Update for a change that may fail, and then stores nothing.
func (r Register[T]) TryUpdate(ctx context.Context, change func(*T) error) error {
	return r.streams.RetryConflicts(r.subject, func() (uint64, error) {
		value, rev, err := r.Get(ctx)
		if err == nil {
			err = change(&value)
		}
		if err == nil {
			_, err = r.Set(ctx, value, rev)
		}
		return uint64(rev), err
	})
}

// All yields the values of the registers whose names start with prefix, which ends in a dot.
// One that is written meanwhile may come twice, with its newer value last.
func All[T any](ctx context.Context, rs *Registers, prefix string) iter.Seq2[T, error] {
	return iters.Map(streams.Messages(ctx, rs.streams.Registers, registerPrefix+prefix+">", 0), func(msg *jetstream.RawStreamMsg) (*T, error) {
		value, err := record.Decode[T](msg.Data)
		return &value, streams.Wrap(err, "reading %s", msg.Subject)
	})
}

// Check returns an error that matches record.ErrCorrupt if a register that NATS lists cannot be read.
func (rs *Registers) Check(ctx context.Context) error {
	subjects, err := rs.streams.Subjects(ctx, streams.RegisterStream, registerPrefix+">")
	for subject := range subjects {
		msg, err := streams.Last(ctx, rs.streams.Registers, subject)
		if err == nil && msg == nil {
			err = streams.ErrLost // Nothing removes a register.
		}
		if err == nil {
			_, err = record.Decode[json.RawMessage](msg.Data)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", subject, err)
		}
	}
	return streams.Wrap(err, "listing the registers")
}

// Readable returns the stored values by subject. A register can be lost at the cost of
// repeating some work, so one that cannot be read is left out.
func (rs *Registers) Readable(ctx context.Context) (map[string][]byte, error) {
	values := map[string][]byte{}
	for msg, err := range streams.Messages(ctx, rs.streams.Registers, registerPrefix+">", 0) {
		if streams.IsUnavailable(err) {
			return nil, err
		}
		if err != nil {
			break
		}
		if _, err := record.Decode[json.RawMessage](msg.Data); err == nil {
			values[msg.Subject] = msg.Data
		}
	}
	return values, nil
}
