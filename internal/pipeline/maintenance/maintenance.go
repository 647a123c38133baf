// Package maintenance checks, repairs, rebuilds and deletes what is stored.
package maintenance

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
)

const (
	// concurrency is how many blobs are handled at once. It hides a bucket's latency, and lets a disk sync several writes together.
	concurrency = 8
	// leaseLength is how long a deletion or a repair that was killed delays the next one.
	leaseLength = 8 * time.Second
)

// Why a deletion or a repair is refused.
var (
	ErrNothingStored = errors.New("has no versions")
	ErrLocked        = errors.New("the workspace is locked")
	ErrPublishing    = errors.New("a version is being published; try again in a moment")
	ErrChanged       = errors.New("the workspace has a new version since the plan was made; nothing was deleted")
)

// workspace is one workspace in the blob store and the ledger. The ledger is nil in an offline check.
type workspace struct {
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
	ws      events.Workspace
}

// exclusively runs work while no other deletion, repair or rekey runs in the workspace. It waits long enough
// for the lease of one that was killed to end. work's context ends if the lease is lost.
func (w workspace) exclusively(ctx context.Context, work func(context.Context) error) error {
	start := time.Now()
	worthWaiting := func(err error) bool { return errors.Is(err, register.ErrLeaseHeld) && time.Since(start) <= leaseLength }
	err := retry.Run(ctx, retry.Policy{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}, worthWaiting, func() error {
		return register.WithLease(ctx, w.ledger.Registers.Maintenance(w.ws), leaseLength, nil, work)
	})
	if errors.Is(err, register.ErrLeaseHeld) {
		return fmt.Errorf("%w by another deletion, repair or rekey; wait for it to end", ErrLocked)
	}
	return err
}

// lock takes the workspace's lock, which keeps out every write, and reports whether an interrupted
// run had left it. The caller must be running exclusively.
func (w workspace) lock(ctx context.Context, lock record.Lock) (inherited bool, err error) {
	lock.Created = time.Now().UTC()
	err = w.ledger.ChangeUnchecked(ctx, w.ws, func(head ledger.Head) error {
		inherited = head.Lock != nil && head.Lock.ID == lock.ID
		if head.Lock == nil || inherited || head.Lock.ID == record.CleanupLock {
			return w.ledger.SetLock(ctx, head, &lock)
		}
		return w.ledger.Refuse(ctx, head, fmt.Errorf("%w by %q (lock %q); wait, or run `terraform force-unlock`", ErrLocked, head.Lock.Who, head.Lock.ID))
	})
	return inherited, err
}

// unlock goes on for a moment after ctx ends, since a lock that is left keeps out every write.
func (w workspace) unlock(ctx context.Context, id string) error {
	ctx, cancel := parallel.WithGracePeriod(ctx, time.Second)
	defer cancel()
	return w.ledger.ChangeUnchecked(ctx, w.ws, func(head ledger.Head) error {
		if head.Lock == nil || head.Lock.ID != id {
			return w.ledger.Confirm(ctx, head)
		}
		return w.ledger.SetLock(ctx, head, nil)
	})
}

// resetCursor makes the publisher find its place again from the receipts.
func (w workspace) resetCursor(ctx context.Context, inDoubt bool) error {
	return w.ledger.UpdateCursor(ctx, w.ws, func(c *record.Cursor) { *c = record.Cursor{InDoubt: inDoubt || c.MayHoldLock()} })
}
