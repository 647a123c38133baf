// Package history answers questions about stored versions: what changed, when, and where something
// is managed. No answer holds a secret.
//
// It reads raw state and not the stored JSON state, whose marks miss some secrets and every copy.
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

// Reader only reads.
type Reader struct {
	catalog *catalog.Catalog
	loader  *loader.Loader
	status  *status.Reader
	room    *semaphore.Weighted
}

// New returns a reader.
func New(l *loader.Loader, s *status.Reader) *Reader {
	return &Reader{catalog: l.Catalog, loader: l, status: s, room: semaphore.NewWeighted(MaxBytes)}
}

// share is the part of the room that one piece of work holds.
type share struct {
	room *semaphore.Weighted
	size int64
}

// tryResize changes the share if it can without waiting.
func (s *share) tryResize(size int64) bool {
	size = min(size, MaxBytes)
	if size <= s.size {
		s.room.Release(s.size - size)
	} else if !s.room.TryAcquire(size - s.size) {
		return false
	}
	s.size = size
	return true
}

// await gives up the share, and waits for one of another size. Two that waited while they held
// some could wait for each other.
func (s *share) await(ctx context.Context, size int64) error {
	s.release()
	size = min(size, MaxBytes)
	if err := s.room.Acquire(ctx, size); err != nil {
		return err
	}
	s.size = size
	return nil
}

func (s *share) release() { s.tryResize(0) }

// unreadable returns the reason if an error is one version's own, so that the others are worth reading.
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
		held := share{room: r.room}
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
