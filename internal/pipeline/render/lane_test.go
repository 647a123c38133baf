package render

import (
	"context"
	"testing"
	"testing/synctest"
)

// fits reports whether a job is admitted without waiting.
func fits(t *testing.T, l *lane, size int64, deliveries uint64) (ok bool) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		if release, err := l.admit(ctx, size, deliveries); err == nil {
			ok = true
			release()
		}
	}()
	synctest.Wait()
	return ok
}

func TestALaneAdmitsBySize(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		what          string
		running, size int64
		deliveries    uint64
		want          bool
	}{
		{"it fits", 60, 40, 1, true},
		{"it does not fit", 60, 41, 1, false},
		{"a state larger than the lane, alone", 0, 1000, 1, true},
		{"a state larger than the lane, beside another", 1, 1000, 1, false},
		{"after one worker crashed", 1, 1, 2, true},
		{"after two workers crashed, beside another", 1, 1, 3, false},
		{"after two workers crashed, alone", 0, 1, 3, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLane(100)
			if _, err := l.admit(t.Context(), c.running, 1); err != nil {
				t.Fatal(err)
			}
			if got := fits(t, l, c.size, c.deliveries); got != c.want {
				t.Errorf("%s: admitted is %v", c.what, got)
			}
		})
	}
}
