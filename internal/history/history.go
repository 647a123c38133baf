// Package history answers questions about stored versions: what changed, when, and where something
// is managed. No answer holds a secret.
//
// It reads raw state and not the stored JSON state, in which some secrets, and all copies of secrets, are not marked.
package history

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/diff"
	"github.com/statemill/statemill/internal/loader"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/internal/status"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// MaxBytes is the raw state that a Reader holds at once, across all requests. One that needs more runs alone.
const MaxBytes = 256 << 20

// Reader compares and searches versions.
type Reader struct {
	catalog *catalog.Catalog
	loader  *loader.Loader
	status  *status.Reader
	budget  *semaphore.Weighted
}

// New returns a reader.
func New(l *loader.Loader, s *status.Reader) *Reader {
	return &Reader{catalog: l.Catalog, loader: l, status: s, budget: semaphore.NewWeighted(MaxBytes)}
}

// reservation is the part of the memory budget that one request holds.
type reservation struct {
	budget *semaphore.Weighted
	size   int64
}

// tryResize changes the reservation if it can without waiting.
func (s *reservation) tryResize(size int64) bool {
	size = min(size, MaxBytes)
	if size <= s.size {
		s.budget.Release(s.size - size)
	} else if !s.budget.TryAcquire(size - s.size) {
		return false
	}
	s.size = size
	return true
}

// await releases the reservation, and waits for one of another size. Two requests that kept theirs
// while they waited could deadlock.
func (s *reservation) await(ctx context.Context, size int64) error {
	s.release()
	size = min(size, MaxBytes)
	if err := s.budget.Acquire(ctx, size); err != nil {
		return err
	}
	s.size = size
	return nil
}

func (s *reservation) release() { s.tryResize(0) }

// unreadable returns the reason if an error affects only one version, so that the others can still be read.
func unreadable(err error) (reason string, ok bool) {
	if refusal, ok := errors.AsType[*jsonstate.Error](err); ok {
		return refusal.Message, true
	}
	if errors.As(err, new(loader.DamagedError)) {
		return "its raw state is damaged, or has just been deleted", true
	}
	return "", false
}

// Diff yields the changes from one version to another. With no earlier version, all is added. A
// version that can never render gives a *jsonstate.Error.
func (r *Reader) Diff(ctx context.Context, from *record.Version, to record.Version) iter.Seq2[api.Change, error] {
	return func(yield func(api.Change, error) bool) {
		held := reservation{budget: r.budget}
		defer held.release()
		size := to.Size
		if from != nil {
			size += from.Size
		}
		var sides [2]diff.Side
		err := held.await(ctx, size)
		if err == nil {
			var group errgroup.Group
			for n, v := range []*record.Version{from, &to} {
				if v != nil {
					group.Go(func() error {
						state, err := r.loader.Prepare(ctx, *v)
						if err != nil {
							return fmt.Errorf("%s@%s: %w", v.Workspace, v.ID, err)
						}
						sides[n] = diff.All(state)
						return nil
					})
				}
			}
			err = group.Wait()
		}
		if err != nil {
			yield(api.Change{}, err)
			return
		}
		diff.Changes(ctx, sides[0], sides[1])(yield)
	}
}
