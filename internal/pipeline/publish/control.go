package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// ErrNotWaiting means that a version is not waiting to be published.
var ErrNotWaiting = errors.New("it is not waiting to be published")

// Control is what an operator can do to a workspace's publishing, from any process.
type Control struct {
	Ledger  *ledger.Ledger
	Catalog *catalog.Catalog
}

// Resume lets a stopped workspace try again.
func (c Control) Resume(ctx context.Context, ws events.Workspace) error {
	return c.Ledger.UpdateCursor(ctx, ws, func(cursor *record.Cursor) { cursor.Hold = nil })
}

// Skip makes the publisher pass over a live version, and resumes its workspace.
func (c Control) Skip(ctx context.Context, v record.Version) error {
	cursor, _, err := c.Ledger.Registers.Cursor(v.Workspace).Get(ctx)
	if err != nil {
		return err
	}
	receipt, err := c.Catalog.Receipt(ctx, v)
	switch {
	case err != nil:
		return err
	case receipt != nil && receipt.Outcome == record.Skipped:
	case receipt != nil || v.Number <= cursor.Number:
		return fmt.Errorf("cannot skip %s: %w", v.ID, ErrNotWaiting)
	default:
		if err := c.Catalog.PutReceipt(ctx, v, record.Receipt{Outcome: record.Skipped, Time: time.Now().UTC()}); err != nil {
			return err
		}
	}
	return c.Resume(ctx, v.Workspace)
}

// Adopt records that the live version v is the platform's current version. Earlier versions that
// were not published never will be.
func (c Control) Adopt(ctx context.Context, v record.Version, platformID string) error {
	receipt, err := c.Catalog.Receipt(ctx, v)
	if err == nil && (receipt == nil || receipt.PlatformID != platformID) {
		err = c.Catalog.PutReceipt(ctx, v, record.Receipt{Outcome: record.Adopted, Time: time.Now().UTC(), PlatformID: platformID})
	}
	if err != nil {
		return err
	}
	return c.Ledger.UpdateCursor(ctx, v.Workspace, func(cursor *record.Cursor) {
		if v.Number >= cursor.Number {
			cursor.Number, cursor.Hold, cursor.Last = v.Number, nil, v.OnPlatform(platformID)
		}
	})
}
