package worker

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestBulkWorkGivesWayToLiveWorkButIsNotStarved(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := newPriority(false)
		wait := func() time.Duration {
			start := time.Now()
			done, err := p.Bulk(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			done()
			return time.Since(start)
		}
		if d := wait(); d != 0 {
			t.Errorf("with no live work, it waited %s", d)
		}
		time.AfterFunc(100*time.Millisecond, p.Live())
		if d := wait(); d < 100*time.Millisecond || d >= maxYield {
			t.Errorf("behind a live job of 100ms, it waited %s", d)
		}
		p.Live()
		if d := wait(); d != maxYield {
			t.Errorf("behind a live job without end, it waited %s", d)
		}
	})
}

func TestOnABucketOnlyComputingIsLimited(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, start := newPriority(true), time.Now()
		p.Live()
		for range 100 {
			if _, err := p.Bulk(t.Context()); err != nil || time.Since(start) > 0 {
				t.Fatalf("a job waited %s: %v", time.Since(start), err)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		computing := 0
		for _, err := p.BulkCompute(ctx); err == nil; _, err = p.BulkCompute(ctx) {
			computing++
		}
		if want := max(1, runtime.GOMAXPROCS(0)/2); computing != want {
			t.Errorf("%d jobs compute beside live work, want %d", computing, want)
		}
	})
}
