package ingest

import (
	"context"
	"iter"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// Backfill is History for bulk work, which gives way to live versions. The wait also paces the sender.
func (in *Ingester) Backfill(ctx context.Context, p api.PastVersion, s *State) (Result, error) {
	done, err := in.Workers.Priority.Bulk(ctx)
	if err != nil {
		return Result{}, err
	}
	defer done()
	result, err := in.History(ctx, p, ledger.Bulk, s)
	if err == nil {
		in.writes.WithLabelValues(string(p.Source.Kind), string(result.Outcome)).Inc()
	}
	return result, err
}

// History stores a past state, which never moves the head, to be rendered through ledger.Recent or
// ledger.Bulk. Its outcome is Unchanged if the ID is already stored.
func (in *Ingester) History(ctx context.Context, p api.PastVersion, queue ledger.Queue, s *State) (Result, error) {
	source := record.Source{Kind: record.SourceKind(p.Source.Kind), ID: p.Source.ID}
	v, err := newRecord(Origin{Workspace: p.Workspace, Source: source, RunID: p.RunID, Pins: p.Pins}, s)
	switch {
	case err != nil:
		return Result{}, err
	case p.ID != "" && !record.ValidID(p.ID):
		return Result{}, refuse(BadRequest, "%.80q is not a version ID", p.ID)
	case p.Time.Unix() < 0 || p.Time.Year() > 9999:
		return Result{}, refuse(BadRequest, "the version's time is missing or before 1970")
	}
	v.ID, v.Time = p.ID, p.Time
	return in.storeHistory(ctx, v, queue, s)
}

// ContentID is the ID of a past state that has no other, given its SHA-256 in hex.
func ContentID(digest string) string { return "h-" + digest[:20] }

func (in *Ingester) storeHistory(ctx context.Context, v record.Version, queue ledger.Queue, s *State) (Result, error) {
	if v.ID == "" {
		v.ID = ContentID(v.SHA256)
	}
	v.Time = v.Time.UTC().Truncate(time.Microsecond)
	switch repeated, err := in.Catalog.Version(ctx, v.Workspace, v.ID); {
	case err != nil:
		return Result{}, err
	case repeated != nil && repeated.SHA256 != v.SHA256:
		return Result{}, refuse(Stale, "version %s is already stored, with other bytes", v.ID)
	case repeated != nil:
		return Result{Outcome: api.Unchanged, Version: *repeated}, nil
	}
	if err := in.storeRaw(ctx, v, s); err != nil {
		return Result{}, err
	}
	if err := in.Ledger.Enqueue(ctx, queue, v); err != nil {
		return Result{}, err
	}
	return in.storeRecord(ctx, Result{Outcome: api.KeptAsHistory, Version: v}, s)
}

// Known yields a workspace's versions newest first, after a Position if one is given. It reads no
// record of history: an index entry is written after the render job, which repairs a missing record.
func (in *Ingester) Known(ctx context.Context, ws events.Workspace, after string) iter.Seq2[api.Known, error] {
	published, _, err := in.Ledger.PublishPatterns().Get(ctx)
	if err != nil {
		return iters.Of[api.Known](nil, err)
	}
	return iters.Map(in.Catalog.Index(ctx, ws, after), func(entry catalog.Entry) (*api.Known, error) {
		known := &api.Known{ID: entry.ID, Position: entry.Position}
		if !entry.Live {
			return known, nil
		}
		known.Outbound = published.Match(ws)
		v, err := in.Catalog.Version(ctx, ws, entry.ID)
		if v == nil {
			return known, err
		}
		known.SHA256 = v.SHA256
		receipt, err := in.Catalog.Receipt(ctx, *v)
		if receipt != nil {
			known.Outbound, known.PlatformID = receipt.Outcome != record.Skipped, receipt.PlatformID
		}
		return known, err
	})
}
