package publish

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
)

var errLeaseLost = errors.New("the worker's lease on the workspace ran out")

// lease is one worker's right to call the platform about one workspace. It is renewed in the
// background, and its context ends a little before others may take over, to allow for their clocks.
type lease struct {
	ctx    context.Context //nolint:containedctx // The lease is a lifetime.
	cancel context.CancelCauseFunc
	cursor ledger.Register[ledger.Cursor]
	owner  string
	length time.Duration
	// safeUntil is checked before each step too: after a pause, the worker may run before the timer.
	safeUntil atomic.Pointer[time.Time]
	renewing  chan struct{}
}

// claim stores c with a lease, if the cursor is still at rev. From then on the owner stands for the doubt.
func claim(ctx context.Context, cursor ledger.Register[ledger.Cursor], c ledger.Cursor, rev ledger.Revision, length time.Duration) (*lease, error) {
	l := &lease{cursor: cursor, owner: catalog.NewID("w-"), length: length, renewing: make(chan struct{})}
	start := time.Now()
	c.Owner, c.LeaseEnd, c.InDoubt = l.owner, start.Add(length).UTC(), false
	if _, err := cursor.Set(ctx, c, rev); err != nil {
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	go l.keep(l.extend(start))
	return l, nil
}

// extend notes a lease that began at start, and returns how long it is safe for.
func (l *lease) extend(start time.Time) time.Duration {
	until := start.Add(l.length - l.length/10)
	l.safeUntil.Store(&until)
	return time.Until(until)
}

func (l *lease) keep(safeFor time.Duration) {
	defer close(l.renewing)
	expiry := time.AfterFunc(safeFor, func() { l.cancel(errLeaseLost) })
	defer expiry.Stop()
	for pause(l.ctx, l.length/4) == nil {
		start := time.Now()
		err := l.cursor.Update(l.ctx, func(c *ledger.Cursor) error {
			if c.Owner != l.owner {
				return errLeaseLost
			}
			c.LeaseEnd = start.Add(l.length).UTC()
			return nil
		})
		if errors.Is(err, errLeaseLost) {
			l.cancel(err)
		} else if err == nil {
			expiry.Reset(l.extend(start))
		}
	}
}

// check fails unless the lease still holds.
func (l *lease) check() error {
	if time.Now().After(*l.safeUntil.Load()) {
		l.cancel(errLeaseLost)
	}
	return context.Cause(l.ctx)
}

// stop ends the renewals, and every call that the lease bounds.
func (l *lease) stop() {
	l.cancel(errLeaseLost)
	<-l.renewing
}

// end gives the lease up and applies change, in one write. If another worker has taken over, it
// returns errLeaseLost, and only flags the doubt: a late request may have locked the platform after
// that worker had finished.
func (l *lease) end(ctx context.Context, doubt bool, change func(*ledger.Cursor)) error {
	l.stop()
	var owned bool
	err := l.cursor.Update(ctx, func(c *ledger.Cursor) error {
		if owned = c.Owner == l.owner; owned {
			c.Owner, c.LeaseEnd = "", time.Time{}
			change(c)
		}
		c.InDoubt = c.InDoubt || doubt
		return nil
	})
	if err == nil && !owned {
		return errLeaseLost
	}
	return err
}
