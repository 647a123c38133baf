package ledger

import (
	"context"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/streams"

	"github.com/statemill/statemill/internal/store/catalog"
)

// historyOnly says that a workspace had no live version before a time. It holds only as long as the connection to
// NATS does, since NATS loses data only when it restarts.
type historyOnly struct {
	before     time.Time
	reconnects uint64
}

// RequireNotBehind returns ErrLost if the blob store has a live version that is newer than the head, and otherwise
// the head with Newer set. Given an old head, or none, Terraform would create again what already exists.
func (l *Ledger) RequireNotBehind(ctx context.Context, head Head) (Head, error) {
	ws, headPosition := head.workspace, ""
	found, known := historyOnly{time.Now().Add(-time.Hour), l.Streams.JS.Conn().Stats().Reconnects}, historyOnly{}
	if head.Version != nil {
		headPosition = catalog.Position(*head.Version)
		l.historyOnly.Delete(ws)
	} else if earlier, ok := l.historyOnly.Load(ws); ok && earlier.(historyOnly).reconnects == found.reconnects {
		known = earlier.(historyOnly)
	}
	count := 0
	for entry, err := range l.catalog.Entries(ctx, ws, "") {
		if err != nil || head.Version != nil && entry.Position >= headPosition {
			return head, err
		}
		if count++; count == 1 || head.Version != nil {
			head.Newer = append(head.Newer, entry)
		}
		if entry.Time.Before(known.before) {
			break
		}
		if entry.Live && (head.Version == nil || entry.Time.After(head.Version.Time)) {
			if err := l.requireDeleted(ctx, head, entry); err != nil {
				return head, err
			}
		}
	}
	if head.Version == nil && count > blobstore.FirstPage { // A shorter listing is one request anyway.
		if newest := head.Newer[0].Time; newest.Before(found.before) {
			found.before = newest
		}
		l.historyOnly.Store(ws, found)
	}
	return head, nil
}

// requireDeleted is for a live version that the head does not account for.
func (l *Ledger) requireDeleted(ctx context.Context, head Head, entry catalog.Entry) error {
	if deleted, err := l.catalog.IsDeleted(ctx, head.workspace, entry.ID); deleted || err != nil {
		return err
	}
	// The version may have arrived since the head was read.
	now, err := l.Peek(ctx, head.workspace)
	if err != nil {
		return err
	}
	if !now.Same(head) {
		return streams.ErrConflict
	}
	return l.Refuse(ctx, head, fmt.Errorf("%s: %w", head.workspace, streams.ErrLost))
}
