// Package loop runs background work. The work is a function that takes one turn, and the loop has the waiting and the logging.
package loop

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/statemill/statemill/internal/helpers/retry"
)

// Loop says when to take turns, and how to report those that fail.
type Loop struct {
	// Every is the time from the start of one turn to the start of the next. Wake ends that wait early.
	Every time.Duration
	Wake  Signal
	// Pause is the least time from the end of one turn to the start of the next.
	Pause time.Duration
	// A failed turn is logged as the warning Failure, at most once a minute. Log may be nil if no turn fails.
	Log     *zap.Logger
	Failure string
}

// Run takes a turn at once, and then more until ctx ends. It returns nil, unless a turn calls Stop.
func (l Loop) Run(ctx context.Context, turn func(context.Context) error) error {
	warnings := rate.Sometimes{Interval: time.Minute}
	for ctx.Err() == nil {
		due := time.After(l.Every)
		err := turn(ctx)
		if stop, ok := errors.AsType[stopError](err); ok {
			return stop.result
		}
		if err != nil && ctx.Err() == nil {
			warnings.Do(func() { l.Log.Warn(l.Failure, zap.Error(err)) })
		}
		_ = retry.Sleep(ctx, l.Pause)
		select {
		case <-due:
		case <-l.Wake:
		case <-ctx.Done():
		}
	}
	return nil
}

// Stop is what a turn returns to end its loop. Run then returns result, which may be nil.
func Stop(result error) error { return stopError{result} }

type stopError struct{ result error }

func (stopError) Error() string { return "the loop was stopped" }

// UntilDone takes turns, with growing pauses, until one succeeds or ctx ends. It logs each that fails.
func UntilDone(ctx context.Context, log func(string, ...zap.Field), failure string, turn func(context.Context) error) {
	_ = retry.Run(ctx, retry.Policy{First: time.Second, Max: time.Minute}, func(err error) bool {
		if ctx.Err() == nil {
			log(failure, zap.Error(err))
		}
		return true
	}, func() error { return turn(ctx) })
}

// Signal wakes a loop. Those that are sent during one turn count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never waits.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
