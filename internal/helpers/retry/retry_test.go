package retry_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statemill/statemill/internal/helpers/retry"
)

var (
	errTransient = errors.New("transient")
	errPermanent = errors.New("permanent")
	policy       = retry.Policy{First: time.Second, Max: 8 * time.Second}
)

func isTransient(err error) bool { return errors.Is(err, errTransient) }

func TestPausesDoubleUpToTheMaximumWithNoLimitOnTotalTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const tries = 1000
		var calls []time.Time
		got, err := retry.Do(t.Context(), policy, isTransient, func() (int, error) {
			calls = append(calls, time.Now())
			if len(calls) < tries {
				return 0, errTransient
			}
			return len(calls), nil
		})
		if got != tries || err != nil {
			t.Fatalf("got %d, %v", got, err)
		}
		want, distinct := policy.First, map[time.Duration]bool{}
		for i := range tries - 1 {
			pause := calls[i+1].Sub(calls[i])
			if (pause - want).Abs() > want/8+1 {
				t.Fatalf("pause %d was %s, want within an eighth of %s", i, pause, want)
			}
			want, distinct[pause] = min(2*want, policy.Max), true
		}
		if len(distinct) < tries/2 {
			t.Errorf("the pauses had only %d lengths, so they have no jitter", len(distinct))
		}
	})
}

func TestRunReturnsTheLastErrorUnwrapped(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		err       error
		tries     uint
		timeout   time.Duration
		wantCalls int
	}{
		"the error is permanent": {errPermanent, 0, time.Hour, 1},
		"the tries run out":      {errTransient, 3, time.Hour, 3},
		"the context ends":       {errTransient, 0, 2 * time.Second, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
				defer cancel()
				limited, calls := policy, 0
				limited.Tries = c.tries
				err := retry.Run(ctx, limited, isTransient, func() error {
					calls++
					return c.err
				})
				if !errors.Is(err, c.err) || err.Error() != c.err.Error() || calls != c.wantCalls {
					t.Errorf("got %v after %d calls, want %v after %d", err, calls, c.err, c.wantCalls)
				}
			})
		})
	}
}

func TestPoll(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		tries       uint
		doneAt      int
		checkErr    error
		wantDone    bool
		wantFailure error
	}{
		"the condition comes true": {doneAt: 3, wantDone: true},
		"the tries run out":        {tries: 2, doneAt: 3},
		"the check fails":          {doneAt: 1, checkErr: errPermanent, wantFailure: errPermanent},
		"the context ends":         {wantFailure: context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				limited, calls := policy, 0
				limited.Tries = c.tries
				done, err := retry.Poll(ctx, limited, func() (bool, error) {
					calls++
					return calls == c.doneAt, c.checkErr
				})
				if done != c.wantDone || !errors.Is(err, c.wantFailure) {
					t.Errorf("got %v, %v", done, err)
				}
			})
		})
	}
}

func TestPauseIsAboutHalfTheTimeSpentFailing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for failing, longest := range map[time.Duration]time.Duration{0: policy.First, 8 * time.Second: 4 * time.Second, time.Hour: policy.Max} {
			if got := policy.Pause(time.Now().Add(-failing)); got > longest || got < longest*3/4 {
				t.Errorf("after %s: got %s, want up to a quarter less than %s", failing, got, longest)
			}
		}
	})
}

func TestSleepEndsWithItsContext(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		if err := retry.Sleep(ctx, time.Second); err != nil || time.Since(start) != time.Second {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
		for _, d := range []time.Duration{time.Hour, 0} {
			if err := retry.Sleep(ctx, d); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Minute {
				t.Errorf("sleeping %s: got %v after %s", d, err, time.Since(start))
			}
		}
	})
}
