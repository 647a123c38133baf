package loop_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/statemill/statemill/internal/helpers/loop"
)

var errFailed = errors.New("failed")

func TestWhenTurnsStart(t *testing.T) {
	for name, c := range map[string]struct {
		every, pause, work time.Duration
		woken              bool
		want               []time.Duration
	}{
		"every counts from the start":   {every: 10, work: 3, want: []time.Duration{0, 10, 20}},
		"a slow turn delays the next":   {every: 10, work: 15, want: []time.Duration{0, 15, 30}},
		"the pause counts from the end": {pause: 10, work: 3, want: []time.Duration{0, 13, 26}},
		"a signal leaves the pause":     {every: 100, pause: 2, work: 3, woken: true, want: []time.Duration{0, 5, 105}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, wake := time.Now(), loop.NewSignal()
				var got []time.Duration
				err := loop.Loop{Every: c.every, Pause: c.pause, Wake: wake}.Run(t.Context(), func(context.Context) error {
					got = append(got, time.Since(start))
					if len(got) == len(c.want) {
						return loop.Stop(errFailed)
					}
					if c.woken && len(got) == 1 {
						wake.Send()
						wake.Send()
					}
					time.Sleep(c.work)
					return nil
				})
				if !errors.Is(err, errFailed) || !slices.Equal(got, c.want) {
					t.Errorf("turns began at %v and gave %v, want %v", got, err, c.want)
				}
			})
		})
	}
}

func TestFailuresAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.WarnLevel)
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second)
		defer cancel()
		err := loop.Loop{Every: time.Second, Log: zap.New(core), Failure: "cannot"}.Run(ctx, func(context.Context) error { return errFailed })
		if n := logs.FilterMessage("cannot").Len(); err != nil || n != 3 {
			t.Errorf("Run = %v with %d warnings, want nil with 3", err, n)
		}
	})
}

func TestShutdownIsNoFailure(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	ctx, cancel := context.WithCancel(t.Context())
	err := loop.Loop{Log: zap.New(core)}.Run(ctx, func(ctx context.Context) error {
		cancel()
		return ctx.Err()
	})
	if err != nil || logs.Len() > 0 {
		t.Errorf("Run = %v, and logged %v", err, logs.All())
	}
}

func TestUntilDone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, logged := 0, 0
		loop.UntilDone(t.Context(), func(string, ...zap.Field) { logged++ }, "cannot", func(context.Context) error {
			if turns++; turns < 4 {
				return errFailed
			}
			return nil
		})
		if turns != 4 || logged != 3 {
			t.Errorf("took %d turns and logged %d, want 4 and 3", turns, logged)
		}
	})
}
