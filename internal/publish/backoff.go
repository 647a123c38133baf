package publish

import (
	"context"
	"math/rand/v2"
	"time"
)

// backoff returns the pause for something that has been failing since a given time. It grows with
// that time, so it needs no counter, and is the same on whichever replica comes next. The jitter
// keeps workspaces that failed together from coming back together.
func backoff(since time.Time, least, most time.Duration) time.Duration {
	delay := min(max(time.Since(since)/2, least), most)
	return delay - rand.N(delay/4+1) //nolint:gosec // Jitter is no secret.
}

// pause waits for d, or fails when ctx ends.
func pause(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
