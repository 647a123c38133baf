package backfill

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/statemill/statemill/internal/platform"
)

const (
	// tries spans about five seconds.
	tries    = 8
	minPause = 50 * time.Millisecond
	maxPause = 2 * time.Second
)

// retry repeats a call that is safe to repeat, while the platform's failure looks like a passing one.
func retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for try := 0; ; try++ {
		result, err := call()
		if !platform.Passing(err) || try == tries-1 || pause(ctx, try) != nil {
			return result, err
		}
	}
}

// pause waits longer for each try, by an amount that keeps workers from moving in step.
func pause(ctx context.Context, try int) error {
	longest := min(minPause<<min(try, tries), maxPause)
	return sleep(ctx, longest-rand.N(longest/4))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
