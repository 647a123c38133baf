// Package retry repeats calls with growing pauses between them.
package retry

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Policy says how a call is repeated.
type Policy struct {
	// The pause starts at First and doubles up to Max. Each varies by an eighth, so that workers
	// that failed together do not retry together.
	First, Max time.Duration
	// Tries limits the number of calls. With 0, only the context does.
	Tries uint
}

// Do repeats call for as long as retryable accepts its error, the policy allows, and ctx has not
// ended. It returns what the last call returned.
func Do[T any](ctx context.Context, p Policy, retryable func(error) bool, call func() (T, error)) (result T, err error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: p.First, MaxInterval: p.Max, Multiplier: 2, RandomizationFactor: 0.125}
	// The library would wrap the error in words of its own, so the last one is kept here.
	_, _ = backoff.Retry(ctx, func() (T, error) {
		result, err = call()
		if err != nil && retryable(err) {
			return result, err
		}
		return result, nil
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(p.Tries), backoff.WithMaxElapsedTime(0))
	return result, err
}

// Run is Do for a call that has no result.
func Run(ctx context.Context, p Policy, retryable func(error) bool, call func() error) error {
	_, err := Do(ctx, p, retryable, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

// Always accepts every error as retryable.
func Always(error) bool { return true }

var errNotYet = errors.New("the condition does not hold yet")

// Poll repeats check until it reports true or fails. It returns false and no error if the policy's
// tries run out, and ctx's error if that ends first.
func Poll(ctx context.Context, p Policy, check func() (bool, error)) (bool, error) {
	isNotYet := func(err error) bool { return errors.Is(err, errNotYet) }
	err := Run(ctx, p, isNotYet, func() error {
		done, err := check()
		if err == nil && !done {
			return errNotYet
		}
		return err
	})
	if isNotYet(err) {
		return false, context.Cause(ctx)
	}
	return err == nil, err
}

// Pause returns how long to wait before retrying something that has been failing since a given
// time. It needs no counter, so any replica can work it out.
func (p Policy) Pause(since time.Time) time.Duration {
	delay := min(max(time.Since(since)/2, p.First), p.Max)
	return delay - rand.N(delay/4+1)
}

// Sleep waits for d, and returns ctx's error if ctx has ended by then.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
