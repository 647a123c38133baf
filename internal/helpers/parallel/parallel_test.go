package parallel_test

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statemill/statemill/internal/helpers/parallel"
)

func upTo(end int, last error) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for n := range end {
			if !yield(n, nil) {
				return
			}
		}
		if last != nil {
			yield(0, last)
		}
	}
}

func TestFlatMap(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		items        iter.Seq2[int, error]
		failAt, stop int
		want         []int
		err          error
	}{
		"all":              {upTo(5, nil), -1, -1, []int{0, 0, 1, 1, 2, 2, 3, 3, 4, 4}, nil},
		"the source fails": {upTo(2, broken), -1, -1, []int{0, 0, 1, 1}, broken},
		"the work fails":   {upTo(5, nil), 1, -1, []int{0, 0}, broken},
		"the reader stops": {upTo(5, nil), -1, 1, []int{0, 0, 1}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			var running atomic.Int32
			var got []int
			var gotErr error
			for n, err := range parallel.FlatMap(t.Context(), 3, c.items, func(_ context.Context, n int) ([]int, error) {
				defer running.Add(-1)
				if running.Add(1) > 3 {
					t.Errorf("%s: more than 3 at once", name)
				}
				time.Sleep(time.Duration(10-n) * time.Second) // Later items finish sooner.
				if n == c.failAt {
					return nil, broken
				}
				return []int{n, n}, nil
			}) {
				gotErr = err
				if err == nil {
					got = append(got, n)
				}
				if err == nil && n == c.stop {
					break
				}
			}
			if !slices.Equal(got, c.want) || !errors.Is(gotErr, c.err) || running.Load() != 0 {
				t.Errorf("%s: got %v and %v, with %d still running", name, got, gotErr, running.Load())
			}
		})
	}
}

func TestForEach(t *testing.T) {
	t.Parallel()
	broken := errors.New("broken")
	for name, c := range map[string]struct {
		failAt, cancelAt int
		maxStarted       int32
		err              error
	}{
		"all":              {-1, -1, 10, nil},
		"the work fails":   {0, -1, 3, broken},
		"the context ends": {-1, 0, 3, context.Canceled},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var started, running atomic.Int32
			err := parallel.ForEach(ctx, 2, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, func(_ context.Context, n int) error {
				started.Add(1)
				defer running.Add(-1)
				if running.Add(1) > 2 {
					t.Errorf("%s: more than 2 at once", name)
				}
				time.Sleep(time.Duration(n+1) * time.Second)
				switch n {
				case c.failAt:
					return broken
				case c.cancelAt:
					cancel()
				}
				return nil
			})
			if !errors.Is(err, c.err) || started.Load() > c.maxStarted || err == nil && started.Load() != 10 || running.Load() != 0 {
				t.Errorf("%s: got %v after %d calls, with %d still running", name, err, started.Load(), running.Load())
			}
		})
	}
}
