package loader

import (
	"context"
	"runtime"

	"golang.org/x/sync/semaphore"

	"github.com/statemill/statemill/internal/store/record"
)

// The budget counts the bytes of text that requests are parsing. The process needs several times
// as much, for what is parsed from the text and for garbage.
const (
	smallShare = 32 << 20
	largeShare = 128 << 20
	// maxSmall is the largest request that uses the small share.
	maxSmall = 16 << 20
	// minCharge covers the buffers that a request needs, however small its state is.
	minCharge = 512 << 10
)

// charge returns the share that a request uses, and how much of it. A request that is larger than
// the large share has that share to itself.
func (l *Loader) charge(size int64) (*semaphore.Weighted, int64) {
	if size <= maxSmall {
		return l.small, max(size, minCharge)
	}
	return l.large, min(size, largeShare)
}

// Reservation is the part of the memory budget that one request holds. The request must release it
// before it waits for its client, or one slow client would delay all others.
type Reservation struct {
	loader *Loader
	// share is nil while nothing is held.
	share *semaphore.Weighted
	size  int64
}

// NewReservation returns a reservation that holds nothing yet.
func (l *Loader) NewReservation() *Reservation { return &Reservation{loader: l} }

// Acquire releases what is held, and waits until size bytes may be parsed. Two requests that kept
// their parts while they waited could deadlock.
func (r *Reservation) Acquire(ctx context.Context, size int64) error {
	r.Release()
	share, size := r.loader.charge(size)
	if err := share.Acquire(ctx, size); err != nil {
		return err
	}
	r.hold(share, size)
	return nil
}

// AcquireFor is Acquire for some versions, and extra bytes beside them.
func (r *Reservation) AcquireFor(ctx context.Context, extra int64, versions ...record.Version) error {
	r.Release()
	r.loader.DeriveKeys(ctx, versions...)
	for _, v := range versions {
		extra += r.loader.Size(v)
	}
	return r.Acquire(ctx, extra)
}

// TryAcquire is Acquire without the wait. It also fails if another request is waiting for the same
// share, so that a long request gives way between its steps.
func (r *Reservation) TryAcquire(size int64) bool {
	r.Release()
	share, size := r.loader.charge(size)
	if !share.TryAcquire(size) {
		return false
	}
	r.hold(share, size)
	return true
}

func (r *Reservation) hold(share *semaphore.Weighted, size int64) {
	r.share, r.size = share, size
	if share == r.loader.large {
		// This frees the states of earlier requests before the next is read. A jsonstate.State contains
		// a sync.Pool, so it survives one collection. Counted as live, it would postpone the next one.
		runtime.GC()
		runtime.GC()
	}
}

// Release gives back what is held, if anything.
func (r *Reservation) Release() {
	if r.share != nil {
		r.share.Release(r.size)
		r.share = nil
	}
}
