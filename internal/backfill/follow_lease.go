package backfill

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/statemill/statemill/internal/ledger"
)

// lease says which replica follows the platform.
type lease struct {
	Owner string    `json:"owner,omitempty"`
	End   time.Time `json:"end,omitzero"`
	// Since is when following first began. What is older is for a backfill.
	Since time.Time `json:"since"`
}

var errNotOurs = errors.New("another replica has the lease")

func (f *Follower) lease() ledger.Register[lease] {
	return ledger.NewRegister[lease](f.Ledger, "follower")
}

// Run follows the platform whenever this replica has the lease, until ctx ends. If two ever overlap,
// they only repeat each other's reads.
func (f *Follower) Run(ctx context.Context) error {
	for {
		if since, held := f.hold(ctx, f.Lease); held {
			f.lead(ctx, since)
		}
		if sleep(ctx, f.Lease/4) != nil {
			return nil
		}
	}
}

func (f *Follower) lead(ctx context.Context, since time.Time) {
	f.Log.Info("this replica follows the platform")
	leading, stop := context.WithCancel(ctx)
	var work sync.WaitGroup
	work.Go(func() { f.answerNotices(leading, since) })
	work.Go(func() {
		for next := time.Now(); sleep(leading, time.Until(next)) == nil; {
			next = time.Now().Add(f.Interval)
			f.poll(leading, since)
		}
	})
	for held := true; held && sleep(ctx, f.Lease/4) == nil; {
		_, held = f.hold(ctx, f.Lease)
	}
	stop()
	work.Wait()
	if ctx.Err() != nil {
		// A lease that has ended lets another replica take over at once.
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		f.hold(brief, 0)
	}
}

// hold takes or renews the lease for a while, and returns when following first began.
func (f *Follower) hold(ctx context.Context, while time.Duration) (since time.Time, held bool) {
	limited, cancel := context.WithTimeout(ctx, f.Lease/2)
	defer cancel()
	err := f.lease().Update(limited, func(l *lease) error {
		if l.Owner != f.id && time.Now().Before(l.End) {
			return errNotOurs
		}
		if l.Since.IsZero() {
			l.Since = f.started
		}
		l.Owner, l.End, since = f.id, time.Now().Add(while), l.Since
		return nil
	})
	if !errors.Is(err, errNotOurs) {
		f.report(ctx, "the lease", err)
	}
	return since, err == nil
}
