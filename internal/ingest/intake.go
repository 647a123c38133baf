// Package ingest is the one way that state gets in. It checks the bytes, applies the writing
// rules, and stores in the order that loses nothing: raw state, then the ledger, then the record.
package ingest

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/telemetry"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	// These keep a ledger record small.
	maxPins           = 200
	maxSourceIDLength = 2048
)

// Intake is safe for many goroutines and many processes.
type Intake struct {
	// Tracer may be set before the first write.
	Tracer *telemetry.Tracer

	ledger  *ledger.Ledger
	catalog *catalog.Catalog
	maxSize int64
}

// New returns an intake that refuses states of more than maxSize bytes.
func New(l *ledger.Ledger, c *catalog.Catalog, maxSize int64) *Intake {
	return &Intake{ledger: l, catalog: c, maxSize: maxSize}
}

// Origin says where a state belongs and where it came from.
type Origin struct {
	Workspace events.Workspace
	Source    catalog.Source
	RunID     string
	// Pins are the provider versions that the sender named.
	Pins schemacache.Pins
}

// Outcome is what became of a write.
type Outcome string

// The outcomes.
const (
	// Accepted means that the state is the new head.
	Accepted Outcome = "accepted"
	// Unchanged means that the state was there already.
	Unchanged Outcome = "unchanged"
	// KeptAsHistory means that the state is stored, and the head did not move.
	KeptAsHistory Outcome = "history"
)

// Result is a write that succeeded.
type Result struct {
	Outcome Outcome
	Version catalog.Version
	// Note explains why a live write was kept as history.
	Note string
}

// describe makes a version's record, but for its ID, number and time.
func describe(from Origin, s *State) (catalog.Version, error) {
	pins, err := from.Pins.Normalize()
	switch {
	case err != nil:
		return catalog.Version{}, refuse(BadRequest, "%v", err)
	case len(pins) > maxPins:
		return catalog.Version{}, refuse(BadRequest, "more than %d provider versions are named", maxPins)
	case from.RunID != "" && !catalog.ValidID(from.RunID):
		return catalog.Version{}, refuse(BadRequest, "%.80q is not a run ID", from.RunID)
	case len(from.Source.ID) > maxSourceIDLength:
		return catalog.Version{}, refuse(BadRequest, "the source's ID is longer than %d bytes", maxSourceIDLength)
	}
	return catalog.Version{
		Workspace: from.Workspace, Source: from.Source, RunID: from.RunID, Pins: pins,
		Serial: s.serial, Lineage: s.lineage, Encrypted: s.encrypted,
		Size: s.raw.Size(), SHA256: s.raw.SHA256(), MD5: s.MD5,
	}, nil
}

// Write is a state that is meant to become the head.
type Write struct {
	Origin
	// ID is given by a sender that may repeat the write after later ones. The default is a random one.
	ID     string
	LockID string
	Force  bool
}

// Live applies the writing rules.
func (in *Intake) Live(ctx context.Context, w Write, s *State) (Result, error) {
	if s.lineage == "" {
		return Result{}, refuse(NotState, "the state has no lineage; a state that old can be loaded only as history")
	}
	v, err := describe(w.Origin, s)
	if err != nil {
		return Result{}, err
	}
	pins, err := in.catalog.Pins(ctx, w.Workspace)
	if err != nil {
		return Result{}, err
	}
	if pins != nil {
		maps.Copy(pins, v.Pins)
		v.Pins = pins
	}

	result, err := in.commit(ctx, w, v, s)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Reason == Stale && w.Source.Kind == catalog.FromEvent {
		v.Time = time.Now()
		result, err = in.keep(ctx, v, ledger.Recent, s)
		result.Outcome, result.Note = KeptAsHistory, refusal.Message
	}
	return result, err
}

func (in *Intake) commit(ctx context.Context, w Write, v catalog.Version, s *State) (result Result, err error) {
	if v.ID = w.ID; v.ID == "" {
		v.ID = catalog.NewID("v-")
	}
	stored := false
	err = in.ledger.Change(ctx, w.Workspace, func(head ledger.Head) error {
		known, err := in.known(ctx, w, v, head)
		if err != nil {
			return err
		}
		if known != nil {
			result = Result{Outcome: Unchanged, Version: *known}
			return in.ledger.Confirm(ctx, head)
		}
		if refusal := judge(w, v, head); refusal != nil {
			return in.refuseAt(ctx, head, refusal)
		}

		if !stored {
			if err := in.store(ctx, v, s); err != nil {
				return err
			}
			stored = true
		}
		v.Number, v.Time = 1, time.Now().UTC().Truncate(time.Microsecond)
		if last := head.Version; last != nil {
			v.Number = last.Number + 1
			// Listings go by time, and replicas' clocks differ.
			if !v.Time.After(last.Time) {
				v.Time = last.Time.Add(time.Microsecond)
			}
		}
		result = Result{Outcome: Accepted, Version: v}
		return in.ledger.Append(ctx, head, v)
	})

	// A race was lost after the raw state was stored. After any other error the append may yet land,
	// and a given ID may be in use by the same write on another replica, so then the blob stays.
	_, refused := errors.AsType[*Refusal](err)
	if stored && w.ID == "" && (refused || err == nil && result.Version.ID != v.ID) {
		_ = in.catalog.DeleteRaw(ctx, v) // An orphan wastes space and nothing else.
	}
	if err != nil {
		return Result{}, err
	}
	return in.finish(ctx, result, s)
}

// store is the first step of every write.
func (in *Intake) store(ctx context.Context, v catalog.Version, s *State) error {
	if err := in.catalog.Revive(ctx, v); err != nil {
		return err
	}
	return in.catalog.PutRaw(ctx, v, s.raw)
}

// finish is the last step of every write, once the version is in its queue.
func (in *Intake) finish(ctx context.Context, result Result, s *State) (Result, error) {
	err := in.catalog.PutVersion(ctx, result.Version)
	if result.Outcome != Unchanged {
		in.Tracer.Record(telemetry.Ingest, result.Version, s.arrived, err)
	}
	return result, err
}

// known returns the version that this write repeats, if any.
func (in *Intake) known(ctx context.Context, w Write, v catalog.Version, head ledger.Head) (*catalog.Version, error) {
	if head.Version != nil && head.Version.SHA256 == v.SHA256 {
		return head.Version, nil
	}
	if w.ID == "" {
		return nil, nil
	}
	return in.catalog.Version(ctx, w.Workspace, w.ID)
}

// refuseAt returns the refusal only if the head that it rests on was not stale.
func (in *Intake) refuseAt(ctx context.Context, head ledger.Head, refusal *Refusal) error {
	if err := in.ledger.Confirm(ctx, head); err != nil {
		return err
	}
	return refusal
}

// judge returns nil if v may become the head.
func judge(w Write, v catalog.Version, head ledger.Head) *Refusal {
	last := head.Version
	switch {
	case head.Lock != nil && head.Lock.ID == w.LockID:
		// A forced push looks like any other, and a refusal would halt an apply.
		return nil
	case head.Lock != nil:
		return heldBy(Locked, head.Lock)
	case w.LockID != "":
		return refuse(LockNotHeld, "lock %.80q is not held; someone may have forced it open", w.LockID)
	case last == nil, w.Force:
		return nil
	case v.Lineage != last.Lineage:
		return refuse(Stale, "the state has lineage %q, and the head has %q", v.Lineage, last.Lineage)
	case v.Serial <= last.Serial:
		return refuse(Stale, "the state has serial %d, and the head already has %d", v.Serial, last.Serial)
	default:
		return nil
	}
}
