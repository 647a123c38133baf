// Package parallel works on several items at once. If the work on an item panics, the rest is
// cancelled, and the panic is repeated in the caller's goroutine as a *PanicError.
package parallel

import (
	"context"
	"iter"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// FlatMap yields the results of work for each item, with up to width items in hand at once. It ends
// at the first error, and only when no call of work is still running.
func FlatMap[In, Out any](ctx context.Context, width int, items iter.Seq2[In, error], work func(context.Context, In) ([]Out, error)) iter.Seq2[Out, error] {
	type result struct {
		out []Out
		err error
	}
	return func(yield func(Out, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var running sync.WaitGroup
		var panicked firstPanic
		defer panicked.repeat()
		defer running.Wait()
		defer cancel()

		var pending []chan result
		// drain yields results until no more than keep are pending.
		drain := func(keep int) bool {
			for ; len(pending) > keep; pending = pending[1:] {
				r := <-pending[0]
				if r.err != nil {
					if panicked.caught.Load() == nil {
						yield(*new(Out), r.err)
					}
					return false
				}
				for _, out := range r.out {
					if !yield(out, nil) {
						return false
					}
				}
			}
			return true
		}
		for item, err := range items {
			if err == nil {
				err = ctx.Err()
			}
			done := make(chan result, 1)
			pending = append(pending, done)
			if err != nil {
				done <- result{err: err}
				break
			}
			running.Go(func() {
				var out []Out
				err := panicked.catch(func() (err error) {
					out, err = work(ctx, item)
					return err
				})
				done <- result{out, err}
			})
			if !drain(width - 1) {
				return
			}
		}
		drain(0)
	}
}

// ForEach calls do for up to width items at once, starting them in order, until one fails or ctx ends.
func ForEach[T any](ctx context.Context, width int, items []T, do func(context.Context, T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(width)
	var panicked firstPanic
	defer panicked.repeat()
	for _, item := range items {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			return panicked.catch(func() error { return do(running, item) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Start calls do in the background. wait returns its error, and may be called more than once.
func Start(do func() error) (wait func() error) {
	var panicked firstPanic
	done := make(chan error, 1)
	go func() { done <- panicked.catch(do) }()
	return sync.OnceValue(func() error {
		defer panicked.repeat()
		return <-done
	})
}

// WithGracePeriod returns a context that ends a grace period after ctx does.
func WithGracePeriod(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}
