package ingest

import (
	"context"
	"iter"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// Known yields a workspace's versions newest first, after a Position if one is given. It reads no
// record of history: an index entry is written after the render job, which repairs a missing record.
func (in *Ingester) Known(ctx context.Context, ws events.Workspace, after string) iter.Seq2[api.Known, error] {
	return func(yield func(api.Known, error) bool) {
		published, _, err := in.Ledger.PublishPatterns().Get(ctx)
		if err != nil {
			yield(api.Known{}, err)
			return
		}
		for entry, err := range in.Catalog.Index(ctx, ws, after) {
			known := api.Known{ID: entry.ID, Position: entry.Position}
			if err == nil && entry.Live {
				known.Outbound = published.Match(ws)
				err = in.describeLive(ctx, ws, &known)
			}
			if !yield(known, err) || err != nil {
				return
			}
		}
	}
}

func (in *Ingester) describeLive(ctx context.Context, ws events.Workspace, known *api.Known) error {
	v, err := in.Catalog.Version(ctx, ws, known.ID)
	if v == nil {
		return err
	}
	known.SHA256 = v.SHA256
	receipt, err := in.Catalog.Receipt(ctx, *v)
	if receipt != nil {
		known.Outbound, known.PlatformID = receipt.Outcome != record.Skipped, receipt.PlatformID
	}
	return err
}
