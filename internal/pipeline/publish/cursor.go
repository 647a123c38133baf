package publish

import (
	"context"
	"time"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// movePast moves a cursor over a version that has a receipt.
func movePast(c *record.Cursor, e ledger.Entry, receipt record.Receipt) {
	c.Number, c.Seq, c.Hold = e.Number, e.Seq, nil
	if receipt.Outcome != record.Skipped {
		c.Last = e.OnPlatform(receipt.PlatformID)
	}
	if receipt.Outcome == record.Published && !receipt.WithJSON {
		c.WithoutJSON = record.WithoutJSON{Versions: c.WithoutJSON.Versions + 1, LastID: e.ID, Serial: e.Serial, Message: receipt.Note}
	}
}

// skipReceipted moves c over the versions that have receipts, and returns the first that has none, or nil.
// Receipts are authoritative. The cursor only saves reading them all.
func (p *Publisher) skipReceipted(ctx context.Context, ws events.Workspace, c *record.Cursor) (*ledger.Entry, error) {
	if !c.Rebuilt {
		if err := p.rebuild(ctx, ws, c); err != nil {
			return nil, err
		}
	}
	for {
		next, err := p.next(ctx, ws, c.Number, c.Seq)
		if err != nil {
			return nil, err
		}
		if next == nil {
			if !c.Stopped() {
				c.Hold = nil
			}
			return nil, nil
		}
		receipt, err := p.receipt(ctx, next.Version)
		if err != nil || receipt == nil {
			return next, err
		}
		movePast(c, *next, *receipt)
	}
}

// rebuild moves a new cursor to the last version known to be on the platform. It cannot stop at the
// first version without a receipt, because an adoption abandons those before it.
func (p *Publisher) rebuild(ctx context.Context, ws events.Workspace, c *record.Cursor) error {
	for number, seq := c.Number, c.Seq; ; {
		e, err := p.next(ctx, ws, number, seq)
		if err != nil || e == nil {
			c.Rebuilt = err == nil
			return err
		}
		receipt, err := p.receipt(ctx, e.Version)
		if err != nil {
			return err
		}
		if receipt != nil && receipt.Outcome != record.Skipped {
			movePast(c, *e, *receipt)
		}
		number, seq = e.Number, e.Seq
	}
}

// receipt returns a version's receipt, or nil. An adopted version needs no publishing even before
// ingest has stored its receipt.
func (p *Publisher) receipt(ctx context.Context, v record.Version) (*record.Receipt, error) {
	receipt, err := p.Catalog.Receipt(ctx, v)
	if err == nil && receipt == nil && v.Source.Kind == record.FromAdopt {
		receipt = &record.Receipt{Outcome: record.Adopted, Time: time.Now().UTC(), PlatformID: v.Source.ID}
		err = p.Catalog.PutReceipt(ctx, v, *receipt)
	}
	return receipt, err
}

// next returns the live version that follows number, or nil if a confirmed head shows that there is
// none. It does not rely on the ledger having every entry, which would skip a version that NATS has lost.
func (p *Publisher) next(ctx context.Context, ws events.Workspace, number, seq uint64) (*ledger.Entry, error) {
	e, err := p.Ledger.Next(ctx, ws, number, seq)
	if e == nil && err == nil {
		var head ledger.Head
		head, err = p.Ledger.HeadUnchecked(ctx, ws)
		if err == nil && head.Version != nil && head.Version.Number > number {
			e = &ledger.Entry{Version: *head.Version, Seq: seq}
		}
	}
	if e == nil || e.Number == number+1 {
		return e, err
	}
	for v, err := range p.Catalog.Versions(ctx, ws, catalog.Position(e.Version)) {
		switch {
		case err != nil:
			return nil, err
		case !v.Entry.Live:
		case v.Damage != nil:
			return nil, v.Damage
		case v.Number <= number:
			return e, nil
		default:
			e = &ledger.Entry{Version: v.Version, Seq: seq}
		}
	}
	return e, nil
}
