package follow

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/internal/store/streams"
)

// leadership says which replica follows.
type leadership struct {
	Owner string    `json:"owner,omitempty"`
	End   time.Time `json:"end,omitzero"`
	// Since is when following the platform first began. Older versions are left to a backfill.
	Since time.Time `json:"since"`
}

// Lease implements register.Leased.
func (l *leadership) Lease() (owner *string, end *time.Time) { return &l.Owner, &l.End }

// Run follows the sources whenever this replica has the lease, until ctx ends. If two ever overlap,
// they only repeat each other's reads.
func (f *Follower) Run(ctx context.Context) error {
	for {
		err := f.lead(ctx)
		anotherLeads := errors.Is(err, register.ErrLeaseHeld) || errors.Is(err, streams.ErrConflict) || errors.Is(err, register.ErrLeaseLost)
		if !anotherLeads {
			f.logError(ctx, "the lease", err)
		}
		if retry.Sleep(ctx, f.Lease/4) != nil {
			return nil
		}
	}
}

// lead takes the lease, and follows the sources until the lease or ctx ends.
func (f *Follower) lead(ctx context.Context) error {
	stored := register.New[leadership](f.Ledger.Registers, register.Follower)
	current, rev, err := stored.Get(ctx)
	if err != nil {
		return err
	}
	if current.Since.IsZero() && f.Client != nil {
		current.Since = f.started
	}
	lease, err := register.Acquire(ctx, stored, current, rev, f.Lease)
	if err != nil {
		return err
	}
	f.Log.Info("this replica follows the sources")
	work, stop := context.WithCancel(lease.Context())
	defer stop()
	var platform sync.WaitGroup
	if f.Client != nil {
		platform.Go(func() { f.watchPlatform(work, current.Since) })
	}
	if len(f.Buckets) > 0 {
		f.logError(work, "the buckets' positions", f.watchBuckets(work))
		stop()
	}
	platform.Wait()
	// Releasing the lease lets another replica take over at once.
	brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return lease.Release(brief, func(*leadership, bool) {})
}
