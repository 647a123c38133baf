package publish

import (
	"context"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/pkg/events"
)

func stopped(c ledger.Cursor) bool { return c.Hold != nil && c.Hold.Stopped }

// inDoubt reports whether the platform may have a lock of ours. An owner that never ended its lease
// may have died anywhere.
func inDoubt(c ledger.Cursor) bool { return c.InDoubt || c.Owner != "" }

// pass moves a cursor over a version that has a receipt.
func pass(c *ledger.Cursor, e ledger.Entry, receipt catalog.Receipt) {
	c.Number, c.Seq, c.Hold = e.Number, e.Seq, nil
	if receipt.Outcome != catalog.Skipped {
		c.Last = &ledger.Anchor{PlatformID: receipt.PlatformID, SHA256: e.SHA256, Serial: e.Serial, Lineage: e.Lineage}
	}
}

// catchUp moves c over the versions that have receipts, and returns the first that has none, or nil.
// Receipts are the truth, and the cursor only saves reading them all.
func (p *Publisher) catchUp(ctx context.Context, ws events.Workspace, c *ledger.Cursor) (*ledger.Entry, error) {
	if !c.Rebuilt {
		if err := p.rebuild(ctx, ws, c); err != nil {
			return nil, err
		}
	}
	for {
		next, err := p.ledger.Next(ctx, ws, c.Number, c.Seq)
		if err != nil {
			return nil, err
		}
		if next == nil {
			if !stopped(*c) {
				c.Hold = nil
			}
			return nil, p.confirmEnd(ctx, ws, c.Number)
		}
		receipt, err := p.receipt(ctx, next.Version)
		if err != nil || receipt == nil {
			return next, err
		}
		pass(c, *next, *receipt)
	}
}

// rebuild moves a new cursor to the last version known to be on the platform. It cannot stop at the
// first version without a receipt, because an adoption abandons those before it.
func (p *Publisher) rebuild(ctx context.Context, ws events.Workspace, c *ledger.Cursor) error {
	for number, seq := c.Number, c.Seq; ; {
		e, err := p.ledger.Next(ctx, ws, number, seq)
		if err != nil || e == nil {
			c.Rebuilt = err == nil
			return err
		}
		receipt, err := p.receipt(ctx, e.Version)
		if err != nil {
			return err
		}
		if receipt != nil && receipt.Outcome != catalog.Skipped {
			pass(c, *e, *receipt)
		}
		number, seq = e.Number, e.Seq
	}
}

// receipt returns a version's receipt, or nil. An adopted version needs no publishing even before
// ingest has stored its receipt.
func (p *Publisher) receipt(ctx context.Context, v catalog.Version) (*catalog.Receipt, error) {
	receipt, err := p.catalog.Receipt(ctx, v)
	if err == nil && receipt == nil && v.Source.Kind == catalog.FromAdopt {
		receipt = &catalog.Receipt{Outcome: catalog.Adopted, Time: time.Now().UTC(), PlatformID: v.Source.ID}
		err = p.catalog.PutReceipt(ctx, v, *receipt)
	}
	return receipt, err
}

// confirmEnd guards against a stale read, after which the wake-up would be spent with a version unsent.
func (p *Publisher) confirmEnd(ctx context.Context, ws events.Workspace, number uint64) error {
	head, err := p.ledger.Head(ctx, ws)
	if err == nil && head.Version != nil && head.Version.Number > number {
		return ledger.ErrConflict
	}
	return err
}
