package ledger

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/pkg/events"
)

// PurgeBefore removes the records of a workspace's live versions whose Number is below number.
func (l *Ledger) PurgeBefore(ctx context.Context, ws events.Workspace, number uint64) error {
	kept, err := l.Next(ctx, ws, number-1, 0)
	if kept == nil {
		return err
	}
	return l.purge(ctx, versionSubjects(ws), jetstream.WithPurgeSequence(kept.Seq))
}

// PurgeAll removes every version of a workspace whose lock the caller holds. The lock stays.
func (l *Ledger) PurgeAll(ctx context.Context, head Head) error {
	head.Version = nil
	if err := l.SetLock(ctx, head, head.Lock); err != nil {
		return err
	}
	return l.purge(ctx, versionSubjects(head.workspace))
}

func (l *Ledger) purge(ctx context.Context, subject string, opts ...jetstream.StreamPurgeOpt) error {
	_, _, err := retryUntilAnswered(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, l.ledger.Purge(ctx, append(opts, jetstream.WithPurgeSubject(subject))...)
	})
	if err != nil {
		return fmt.Errorf("removing %s from the ledger: %w", subject, err)
	}
	return nil
}
