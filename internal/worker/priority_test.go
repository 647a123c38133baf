package worker

import (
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
