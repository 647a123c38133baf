package wiring

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

func TestAStageRetriesItsStartWhileNATSIsDown(t *testing.T) {
	t.Parallel()
	outage, fault := fmt.Errorf("setting up a queue: %w", nats.ErrNoResponders), errors.New("refused")
	for _, c := range []struct {
		name     string
		attempts []error
		stopped  bool
		want     error
	}{
		{"NATS returns", []error{outage, outage, nil}, false, nil},
		{"another fault", []error{outage, fault}, false, fault},
		{"told to stop", []error{outage}, true, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			made := 0
			err := runLoop(ctx, zap.NewNop(), func(context.Context) error {
				made++
				if c.stopped {
					stop()
				}
				return c.attempts[made-1]
			})
			if !errors.Is(err, c.want) || made != len(c.attempts) {
				t.Errorf("%s: got %v after %d attempts, want %v after %d", c.name, err, made, c.want, len(c.attempts))
			}
		})
	}
}
