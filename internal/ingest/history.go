package ingest

import (
	"context"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
)

// Past is a state that is kept and rendered, and never moves the head.
type Past struct {
	Origin
	// ID makes the write idempotent. The default comes from the state's bytes.
	ID string
	// Time is when the source wrote the state.
	Time time.Time
	// Queue is ledger.Recent or ledger.Bulk.
	Queue ledger.Queue
}

// History stores a past state. Its outcome is Unchanged if the ID is already stored.
func (in *Intake) History(ctx context.Context, p Past, s *State) (Result, error) {
	v, err := describe(p.Origin, s)
	switch {
	case err != nil:
		return Result{}, err
	case p.ID != "" && !catalog.ValidID(p.ID):
		return Result{}, refuse(BadRequest, "%.80q is not a version ID", p.ID)
	case p.Time.Unix() < 0 || p.Time.Year() > 9999:
		return Result{}, refuse(BadRequest, "the version's time is missing or before 1970")
	}
	v.ID, v.Time = p.ID, p.Time
	return in.keep(ctx, v, p.Queue, s)
}

// ContentID is the ID of a past state that has no other, given its SHA-256 in hex.
func ContentID(digest string) string { return "h-" + digest[:20] }

func (in *Intake) keep(ctx context.Context, v catalog.Version, queue ledger.Queue, s *State) (Result, error) {
	if v.ID == "" {
		v.ID = ContentID(v.SHA256)
	}
	v.Time = v.Time.UTC().Truncate(time.Microsecond)
	switch known, err := in.catalog.Version(ctx, v.Workspace, v.ID); {
	case err != nil:
		return Result{}, err
	case known != nil && known.SHA256 != v.SHA256:
		return Result{}, refuse(Stale, "version %s is already stored, with other bytes", v.ID)
	case known != nil:
		return Result{Outcome: Unchanged, Version: *known}, nil
	}
	if err := in.store(ctx, v, s); err != nil {
		return Result{}, err
	}
	if err := in.ledger.Enqueue(ctx, queue, v); err != nil {
		return Result{}, err
	}
	return in.finish(ctx, Result{Outcome: KeptAsHistory, Version: v}, s)
}
