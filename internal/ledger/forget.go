package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/pkg/events"
)

// ErrPublishing means that a publisher is at work on the workspace right now.
var ErrPublishing = errors.New("a version is being published")

// Halt stops a workspace's publishing, unless a version is on its way.
func (l *Ledger) Halt(ctx context.Context, ws events.Workspace, hold Hold) error {
	return l.Cursor(ws).Update(ctx, func(c *Cursor) error {
		if c.Owner != "" && time.Now().Before(c.LeaseEnd) {
			return ErrPublishing
		}
		c.Hold = &hold
		return nil
	})
}

// ForgetBefore removes the records of a workspace's live versions whose Number is below number.
func (l *Ledger) ForgetBefore(ctx context.Context, ws events.Workspace, number uint64) error {
	kept, err := l.Next(ctx, ws, number-1, 0)
	if kept == nil {
		return err
	}
	return l.purge(ctx, everyVersion(ws), jetstream.WithPurgeSequence(kept.Seq))
}

// ForgetAll removes every version of a workspace whose lock the caller holds, and which is halted.
func (l *Ledger) ForgetAll(ctx context.Context, head Head) error {
	head.Version = nil
	if err := l.SetLock(ctx, head, head.Lock); err != nil {
		return err
	}
	if err := l.purge(ctx, everyVersion(head.workspace)); err != nil {
		return err
	}
	err := l.Cursor(head.workspace).Update(ctx, func(c *Cursor) error {
		// The platform may still have a lock of ours, which a publisher will release.
		*c = Cursor{InDoubt: c.InDoubt || c.Owner != ""}
		return nil
	})
	if err != nil {
		return err
	}
	return l.Wake(ctx, head.workspace)
}

func (l *Ledger) purge(ctx context.Context, subject string, opts ...jetstream.StreamPurgeOpt) error {
	_, _, err := insist(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, l.ledger.Purge(ctx, append(opts, jetstream.WithPurgeSubject(subject))...)
	})
	if err != nil {
		return fmt.Errorf("removing %s from the ledger: %w", subject, err)
	}
	return nil
}
