package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/pkg/events"
)

// Cursor is how far a workspace has been published.
type Cursor struct {
	// Number is the last live version that needs no more publishing. Seq is a place in the ledger
	// at or before it, for Next.
	Number uint64 `json:"number,omitempty"`
	Seq    uint64 `json:"seq,omitempty"`
	// Last is the version last published or adopted: what the platform should have as current.
	Last *Anchor `json:"last,omitempty"`
	// Hold says why the version after Number has not been published.
	Hold *Hold `json:"hold,omitempty"`
	// Owner is the worker that may publish, until LeaseEnd.
	Owner    string    `json:"owner,omitempty"`
	LeaseEnd time.Time `json:"lease_end,omitzero"`
	// InDoubt is set while the platform may hold a lock or a version of ours that is not accounted for.
	// An Owner whose lease has ended implies the same.
	InDoubt bool `json:"in_doubt,omitempty"`
	// Rebuilt is set once the cursor has been checked against every receipt, as a new one must be.
	Rebuilt bool `json:"rebuilt,omitempty"`
}

// Anchor identifies a version on the platform.
type Anchor struct {
	PlatformID string `json:"platform_id"`
	SHA256     string `json:"sha256"`
	Serial     uint64 `json:"serial"`
	Lineage    string `json:"lineage"`
}

// Hold is a reason that a workspace is not moving.
type Hold struct {
	// Reason is a stable code, such as diverged. Message explains it and says what to do.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Stopped is true if nothing more happens until an operator acts.
	Stopped bool      `json:"stopped,omitempty"`
	Since   time.Time `json:"since"`
}

// Cursor returns a workspace's cursor.
func (l *Ledger) Cursor(ws events.Workspace) Register[Cursor] {
	return NewRegister[Cursor](l, "cursor."+ws.Org+"."+ws.Name)
}

// Published holds the publishers' patterns, so that the other stages can tell whether a version
// is waiting to be published.
func (l *Ledger) Published() Register[pattern.Set] { return NewRegister[pattern.Set](l, "published") }

// Resume lets a stopped workspace try again.
func (l *Ledger) Resume(ctx context.Context, ws events.Workspace) error {
	err := l.Cursor(ws).Update(ctx, func(c *Cursor) error {
		c.Hold = nil
		return nil
	})
	if err != nil {
		return err
	}
	return l.Wake(ctx, ws)
}

// ErrSettled means that a version is not waiting to be published.
var ErrSettled = errors.New("it is not waiting to be published")

// Skip makes the publisher pass over a live version, and resumes its workspace.
func (l *Ledger) Skip(ctx context.Context, v catalog.Version) error {
	cursor, _, err := l.Cursor(v.Workspace).Get(ctx)
	if err != nil {
		return err
	}
	receipt, err := l.catalog.Receipt(ctx, v)
	switch {
	case err != nil:
		return err
	case receipt != nil && receipt.Outcome == catalog.Skipped:
	case receipt != nil || v.Number <= cursor.Number:
		return fmt.Errorf("cannot skip %s: %w", v.ID, ErrSettled)
	default:
		if err := l.catalog.PutReceipt(ctx, v, catalog.Receipt{Outcome: catalog.Skipped, Time: time.Now().UTC()}); err != nil {
			return err
		}
	}
	return l.Resume(ctx, v.Workspace)
}

// Adopt records that the live version v is the platform's current version. Earlier versions that
// were not published never will be.
func (l *Ledger) Adopt(ctx context.Context, v catalog.Version, platformID string) error {
	receipt, err := l.catalog.Receipt(ctx, v)
	if err == nil && (receipt == nil || receipt.PlatformID != platformID) {
		err = l.catalog.PutReceipt(ctx, v, catalog.Receipt{Outcome: catalog.Adopted, Time: time.Now().UTC(), PlatformID: platformID})
	}
	if err != nil {
		return err
	}
	err = l.Cursor(v.Workspace).Update(ctx, func(c *Cursor) error {
		if v.Number >= c.Number {
			c.Number, c.Hold = v.Number, nil
			c.Last = &Anchor{PlatformID: platformID, SHA256: v.SHA256, Serial: v.Serial, Lineage: v.Lineage}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.Wake(ctx, v.Workspace)
}
