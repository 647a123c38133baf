package ingest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/record"
)

// Write is a state that is meant to become the head.
type Write struct {
	Origin
	// ID is given by a sender that may repeat the write after later ones. The default is a random one.
	ID     string
	LockID string
	Force  bool
	// IfHead, if set, is the ID that the head must have.
	IfHead string
	// Followed is set for a version from a followed bucket.
	Followed *Followed
}

// Live applies the writing rules, and stores the state if they allow it.
func (in *Ingester) Live(ctx context.Context, w Write, s *State) (Result, error) {
	defer in.Workers.Priority.Live()()
	if s.lineage == "" && w.Followed == nil {
		return Result{}, refuse(NotState, "the state has no lineage; a state that old can be loaded only as history")
	}
	v, err := newRecord(w.Origin, s)
	if err != nil {
		return Result{}, err
	}
	pins, pinsSet, err := in.Catalog.Pins(ctx, w.Workspace)
	if catalog.IsDamage(err) {
		// Pins only choose a schema, and a schema problem must not fail an apply.
		in.Log.Error("the workspace's pins are damaged, and were not used", zap.String("detail", catalog.DescribeDamage(err)))
	} else if err != nil {
		return Result{}, err
	}
	if len(pins)+len(v.Pins) > 0 {
		v.PinOrigin = &record.PinOrigin{Sent: slices.Sorted(maps.Keys(v.Pins)), WorkspaceTime: pinsSet}
	}
	if pins != nil {
		maps.Copy(pins, v.Pins)
		v.Pins = pins
	}

	result, err := in.commit(ctx, w, v, s)
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Reason == Stale && (w.Source.Kind == record.FromEvent || w.Followed != nil) {
		v.Time = time.Now()
		if w.Followed != nil {
			v.ID, v.Time = w.ID, w.Followed.historyTime(refusal.head)
		}
		result, err = in.storeHistory(ctx, v, ledger.Recent, true, s)
		result.Outcome, result.Note = api.KeptAsHistory, refusal.Message
	}
	if err != nil {
		return Result{}, err
	}
	in.recordWrite(w.Origin, result)
	return result, nil
}

func (in *Ingester) commit(ctx context.Context, w Write, v record.Version, s *State) (result Result, err error) {
	v.ID = cmp.Or(w.ID, record.NewID("v-"))
	stored := false
	err = in.Ledger.Change(ctx, w.Workspace, func(head ledger.Head) error {
		if head.Lock.ForMaintenance() {
			return in.confirmRefusal(ctx, head, lockRefusal(Locked, head.Lock))
		}
		if w.Followed != nil && w.Followed.HeadID != cmp.Or(head.Version, &record.Version{}).ID {
			return cmp.Or(in.Ledger.Confirm(ctx, head), ErrHeadMoved)
		}
		repeated, err := in.repeated(ctx, w, v, head)
		if err != nil {
			return err
		}
		if repeated != nil {
			result = Result{Outcome: api.Unchanged, Version: *repeated}
			return in.Ledger.Confirm(ctx, head)
		}
		if refusal := checkWritingRules(w, v, head); refusal != nil {
			refusal.head = head.Version
			return in.confirmRefusal(ctx, head, refusal)
		}

		// This is repeated after a conflict, which may have been with a cleanup that removed the blob.
		if err := in.storeRaw(ctx, v, s); err != nil {
			return err
		}
		stored = true
		if head.Lock != nil {
			addLockHolder(&v.Author, head.Lock)
		}
		v.Number, v.Time = 1, time.Now().UTC().Truncate(time.Microsecond)
		if w.Followed != nil {
			if err := in.prepareToMakeLive(ctx, &v); err != nil {
				return err
			}
			v.Arrived, v.Time = v.Time, w.Followed.Written.UTC().Truncate(time.Microsecond)
		}
		if last := head.Version; last != nil {
			v.Number = last.Number + 1
			// Listings go by time, and replicas' clocks differ.
			if !v.Time.After(last.Time) {
				v.Time = last.Time.Add(time.Microsecond)
			}
		}
		result = Result{Outcome: api.Accepted, Version: v}
		return in.Ledger.Append(ctx, head, v)
	})

	// If the write lost a race after its raw state was stored, the blob is removed. It must stay after
	// any other error, because the append may still take effect, and if the sender gave the ID, because
	// another replica may be making the same write.
	_, refused := errors.AsType[*Refusal](err)
	if stored && w.ID == "" && (refused || err == nil && result.Version.ID != v.ID) {
		_ = in.Catalog.DeleteRaw(ctx, v) // An orphan wastes space and nothing else.
	}
	if err == nil && w.Followed != nil {
		err = in.replaceHistoryRecord(ctx, result.Version)
	}
	if err != nil {
		return Result{}, err
	}
	if result.Outcome == api.Unchanged {
		return in.repeat(ctx, result.Version, s)
	}
	return in.storeRecord(ctx, result, s)
}

// repeated returns the version that this write repeats, if any.
func (in *Ingester) repeated(ctx context.Context, w Write, v record.Version, head ledger.Head) (*record.Version, error) {
	if head.Version != nil && head.Version.SHA256 == v.SHA256 {
		return head.Version, nil
	}
	if w.ID == "" {
		return nil, nil
	}
	stored, err := in.Catalog.Version(ctx, w.Workspace, w.ID)
	if stored != nil && stored.SHA256 != v.SHA256 {
		return nil, otherBytes(v)
	}
	if stored != nil && !stored.Live() && w.Followed != nil {
		return nil, nil
	}
	return stored, err
}

// confirmRefusal returns the refusal only if the head that caused it was not stale.
func (in *Ingester) confirmRefusal(ctx context.Context, head ledger.Head, refusal *Refusal) error {
	if err := in.Ledger.Confirm(ctx, head); err != nil {
		return err
	}
	return refusal
}

// checkWritingRules returns nil if v may become the head.
func checkWritingRules(w Write, v record.Version, head ledger.Head) *Refusal {
	last := head.Version
	switch {
	case w.IfHead != "" && (last == nil || last.ID != w.IfHead):
		return refuse(Stale, "the head is no longer %s", w.IfHead)
	case w.Followed != nil && last != nil && (last.Source.Kind == record.FromBackend || last.Source.Kind == record.FromRollback):
		return refuse(Stale, "the head was written through the http backend")
	case v.Lineage == "":
		return refuse(Stale, "the state is too old to have a lineage")
	case head.Lock != nil && head.Lock.ID == w.LockID:
		// A forced push looks like any other, and a refusal would halt an apply.
		return nil
	case head.Lock != nil:
		return lockRefusal(Locked, head.Lock)
	case w.LockID != "":
		return refuse(LockNotHeld, "lock %.80q is not held; someone may have forced it open", w.LockID)
	case last == nil, w.Force, w.Followed != nil && last.Source.IsKey(v.Source.Key()):
		return nil
	case v.Lineage != last.Lineage:
		return refuse(Stale, "the state has lineage %q, and the head has %q", v.Lineage, last.Lineage)
	case v.Serial <= last.Serial:
		return refuse(Stale, "the state has serial %d, and the head already has %d", v.Serial, last.Serial)
	default:
		return nil
	}
}
