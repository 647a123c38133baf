package ledger

import (
	"context"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

const registerPrefix = "statemill.register."

// Register is one small value, shared by every process and changed by compare-and-set.
type Register[T any] struct {
	ledger  *Ledger
	subject string
}

// Revision identifies one value of a register. It is 0 for a register that was never set.
type Revision uint64

// NewRegister returns the register with a name, which must be valid as the end of a subject.
func NewRegister[T any](l *Ledger, name string) Register[T] {
	return Register[T]{l, registerPrefix + name}
}

// Get returns the value, or the zero value. On a cluster it may be out of date, which Set detects.
func (r Register[T]) Get(ctx context.Context) (value T, rev Revision, err error) {
	msg, err := lastMessage(ctx, r.ledger.registers, r.subject)
	if msg != nil {
		value, err = record.Decode[T](msg.Data)
		rev = Revision(msg.Sequence)
	}
	if err != nil {
		return value, 0, fmt.Errorf("reading %s: %w", r.subject, err)
	}
	return value, rev, nil
}

// Set stores value if the register is still at rev, and returns ErrConflict if not.
func (r Register[T]) Set(ctx context.Context, value T, rev Revision) (Revision, error) {
	data, err := record.Encode(value)
	if err != nil {
		return 0, err
	}
	seq, err := r.ledger.publishIf(ctx, r.ledger.registers, &nats.Msg{Subject: r.subject, Data: data}, r.subject, uint64(rev))
	if err != nil {
		return 0, fmt.Errorf("writing %s: %w", r.subject, err)
	}
	return Revision(seq), nil
}

// Update applies change to the value until it is stored or change fails.
func (r Register[T]) Update(ctx context.Context, change func(*T) error) error {
	return r.ledger.retryConflicts(r.subject, func() (uint64, error) {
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

// Registers yields the values of the registers whose names start with prefix, which ends in a dot.
// One that is written meanwhile may come twice, with its newer value last.
func Registers[T any](ctx context.Context, l *Ledger, prefix string) iter.Seq2[T, error] {
	return iters.Map(messages(ctx, l.registers, registerPrefix+prefix+">", 0), func(msg *jetstream.RawStreamMsg) (*T, error) {
		value, err := record.Decode[T](msg.Data)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", msg.Subject, err)
		}
		return &value, nil
	})
}

// FollowerRegister is the name of the lease of the replica that follows sources.
const FollowerRegister = "follower"

// HasFollowed reports whether any server has ever followed a source.
func (l *Ledger) HasFollowed(ctx context.Context) (bool, error) {
	msg, err := lastMessage(ctx, l.registers, registerPrefix+FollowerRegister)
	return msg != nil, err
}

// Cursor returns the register of how far a workspace has been published.
func (l *Ledger) Cursor(ws events.Workspace) Register[record.Cursor] {
	return NewRegister[record.Cursor](l, "cursor."+ws.Org+"."+ws.Name)
}

// PublishPatterns returns the register of the publishers' patterns, from which the other stages can
// tell whether a version is waiting to be published.
func (l *Ledger) PublishPatterns() Register[pattern.Set] {
	return NewRegister[pattern.Set](l, "published")
}
