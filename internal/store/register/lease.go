package register

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
)

// Why a lease cannot be taken or kept.
var (
	ErrLeaseHeld = errors.New("another worker holds the lease")
	ErrLeaseLost = errors.New("the worker's lease ran out")
)

// Leased is a pointer to a register's value that has fields for a lease.
type Leased[T any] interface {
	*T
	Lease() (owner *string, end *time.Time)
}

// Holder is the value of a register that has only a lease.
type Holder struct {
	Owner string    `json:"owner,omitempty"`
	End   time.Time `json:"end,omitzero"`
}

// Lease implements Leased.
func (h *Holder) Lease() (owner *string, end *time.Time) { return &h.Owner, &h.End }

// Lease is one worker's exclusive right to the work that a register describes. It is renewed in the
// background until it is released or lost.
type Lease[T any] struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	register Register[T]
	fields   func(*T) (owner *string, end *time.Time)
	owner    string
	length   time.Duration
	// safeUntil is a little before others may take over, to allow for their clocks.
	safeUntil atomic.Pointer[time.Time]
	renewer   sync.WaitGroup
}

// Acquire stores value with a new lease in it. It returns ErrLeaseHeld if value has a lease that has
// not ended, and ErrConflict if the register is no longer at rev.
func Acquire[T any, P Leased[T]](ctx context.Context, register Register[T], value T, rev Revision, length time.Duration) (*Lease[T], error) {
	l := &Lease[T]{register: register, owner: record.NewID("w-"), length: length}
	l.fields = func(value *T) (*string, *time.Time) { return P(value).Lease() }
	start := time.Now()
	owner, end := l.fields(&value)
	if start.Before(*end) {
		return nil, ErrLeaseHeld
	}
	*owner, *end = l.owner, start.Add(length).UTC()
	if _, err := register.Set(ctx, value, rev); err != nil {
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	expiry := time.AfterFunc(l.extend(start), func() { l.cancel(ErrLeaseLost) })
	l.renewer.Go(func() { l.renew(expiry) })
	return l, nil
}

// WithLease reads a register, takes its lease, calls work, and releases the lease. work's context ends if the lease is
// lost. The result is ErrLeaseHeld if another worker has the lease, or wrote first. claim may be nil. Otherwise it
// gets the value that the lease will be stored in, and may change that, or decline with an error.
func WithLease[T any, P Leased[T]](ctx context.Context, register Register[T], length time.Duration, claim func(*T) error, work func(context.Context) error) error {
	value, rev, err := register.Get(ctx)
	if _, end := P(&value).Lease(); err == nil && time.Now().Before(*end) {
		return ErrLeaseHeld
	}
	if err == nil && claim != nil {
		err = claim(&value)
	}
	if err != nil {
		return err
	}
	lease, err := Acquire[T, P](ctx, register, value, rev, length)
	if errors.Is(err, streams.ErrConflict) {
		return ErrLeaseHeld
	}
	if err != nil {
		return err
	}
	err = work(lease.Context())
	// Even at a shutdown, releasing the lease lets another worker take over at once. If that fails, the lease runs out.
	cleanup, cancel := parallel.WithGracePeriod(ctx, time.Second)
	defer cancel()
	_ = lease.Release(cleanup, func(*T, bool) {})
	return err
}

// extend notes that the lease was stored at start, and returns how long it remains safe to use.
func (l *Lease[T]) extend(start time.Time) time.Duration {
	until := start.Add(l.length - l.length/10)
	l.safeUntil.Store(&until)
	return time.Until(until)
}

func (l *Lease[T]) renew(expiry *time.Timer) {
	defer expiry.Stop()
	for retry.Sleep(l.ctx, l.length/4) == nil {
		start := time.Now()
		err := l.register.TryUpdate(l.ctx, func(value *T) error {
			owner, end := l.fields(value)
			if *owner != l.owner {
				return ErrLeaseLost
			}
			*end = start.Add(l.length).UTC()
			return nil
		})
		if errors.Is(err, ErrLeaseLost) {
			l.cancel(err)
		} else if err == nil {
			expiry.Reset(l.extend(start))
		}
	}
}

// Context ends when the lease does, or the context that Acquire was given.
func (l *Lease[T]) Context() context.Context { return l.ctx }

// Check fails unless the lease still holds. After a pause of the process, it may be called before
// the timer has ended the context.
func (l *Lease[T]) Check() error {
	if time.Now().After(*l.safeUntil.Load()) {
		l.cancel(ErrLeaseLost)
	}
	return context.Cause(l.ctx)
}

// Stop ends the renewals and the context, and leaves the stored lease to run out.
func (l *Lease[T]) Stop() {
	l.cancel(ErrLeaseLost)
	l.renewer.Wait()
}

// Release gives up the lease and applies change, in one write. If another worker has taken over,
// change is told so, that worker's lease stays, and the result is ErrLeaseLost.
func (l *Lease[T]) Release(ctx context.Context, change func(value *T, owned bool)) error {
	l.Stop()
	var owned bool
	err := l.register.Update(ctx, func(value *T) {
		owner, end := l.fields(value)
		owned = *owner == l.owner
		if owned {
			*owner, *end = "", time.Time{}
		}
		change(value, owned)
	})
	if err == nil && !owned {
		return ErrLeaseLost
	}
	return err
}
