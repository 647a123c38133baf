package follow

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/retry"
)

// leadership says which replica follows the platform.
type leadership struct {
	Owner string    `json:"owner,omitempty"`
	End   time.Time `json:"end,omitzero"`
	// Since is when following first began. Older versions are left to a backfill.
	Since time.Time `json:"since"`
}

// Lease implements ledger.Leased.
func (l *leadership) Lease() (owner *string, end *time.Time) { return &l.Owner, &l.End }

// Run follows the platform whenever this replica has the lease, until ctx ends. If two ever overlap,
// they only repeat each other's reads.
func (f *Follower) Run(ctx context.Context) error {
	for {
		err := f.lead(ctx)
		anotherLeads := errors.Is(err, ledger.ErrLeaseHeld) || errors.Is(err, ledger.ErrConflict) || errors.Is(err, ledger.ErrLeaseLost)
		if !anotherLeads {
			f.logError(ctx, "the lease", err)
		}
		if retry.Sleep(ctx, f.Lease/4) != nil {
			return nil
		}
	}
}

// lead takes the lease, and follows the platform until the lease or ctx ends.
func (f *Follower) lead(ctx context.Context) error {
	register := ledger.NewRegister[leadership](f.Ledger, "follower")
	current, rev, err := register.Get(ctx)
	if err != nil {
		return err
	}
	if current.Since.IsZero() {
		current.Since = f.started
	}
	lease, err := ledger.Acquire(ctx, register, current, rev, f.Lease)
	if err != nil {
		return err
	}
	f.Log.Info("this replica follows the platform")
	var notices sync.WaitGroup
	notices.Go(func() { f.handleNotices(lease.Context(), current.Since) })
	for next := time.Now(); retry.Sleep(lease.Context(), time.Until(next)) == nil; {
		next = time.Now().Add(f.Interval)
		f.poll(lease.Context(), current.Since)
	}
	notices.Wait()
	// Releasing the lease lets another replica take over at once.
	brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return lease.Release(brief, func(*leadership, bool) {})
}
