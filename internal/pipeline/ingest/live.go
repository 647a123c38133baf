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
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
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
	pinned := v
	pinsRead := parallel.Start(func() error { return in.addWorkspacePins(ctx, &pinned) })
	result, err := in.commit(ctx, w, v, s, func(v *record.Version) error {
		err := pinsRead()
		v.Pins, v.PinOrigin = pinned.Pins, pinned.PinOrigin
		return err
	})
	if err := pinsRead(); err != nil {
		return Result{}, err
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.Reason == Stale && (w.Source.Kind == record.FromEvent || w.Followed != nil) {
		v = pinned
		v.Time = time.Now()
		if w.Followed != nil {
			v.ID, v.Time = w.ID, w.Followed.historyTime(refusal.head)
		}
		result, err = in.storeHistory(ctx, v, queue.Recent, true, s)
		result.Outcome, result.Note = api.KeptAsHistory, refusal.Message
	}
	if err != nil {
		return Result{}, err
	}
	in.recordWrite(w.Origin, result)
	return result, nil
}

func (in *Ingester) addWorkspacePins(ctx context.Context, v *record.Version) error {
	pins, pinsSet, err := in.Catalog.Pins(ctx, v.Workspace)
	if catalog.IsDamage(err) {
		// Pins only choose a schema, and a schema problem must not fail an apply.
		in.Log.Error("the workspace's pins are damaged, and were not used", zap.String("detail", catalog.DescribeDamage(err)))
	} else if err != nil {
		return err
	}
	if len(pins)+len(v.Pins) > 0 {
		v.PinOrigin = &record.PinOrigin{Sent: slices.Sorted(maps.Keys(v.Pins)), WorkspaceTime: pinsSet}
	}
	if pins != nil {
		maps.Copy(pins, v.Pins)
		v.Pins = pins
	}
	return nil
}

// commit compares the head with the blob store, and waits for addPins, while it stores the raw state. On a bucket, each takes a round trip.
func (in *Ingester) commit(ctx context.Context, w Write, v record.Version, s *State, addPins func(*record.Version) error) (result Result, err error) {
	v.ID = cmp.Or(w.ID, record.NewID("v-"))
	stored, sent := false, false
	err = in.Ledger.ChangeUnchecked(ctx, w.Workspace, func(head ledger.Head) error {
		compared := parallel.Start(func() error {
			_, err := in.Ledger.RequireNotBehind(ctx, head)
			return err
		})
		repeated, err := in.admit(ctx, w, v, head)
		// Only a blob with a random ID can be removed again, so any other waits for the comparison.
		if err == nil && repeated == nil && (w.ID == "" || compared() == nil) {
			// This is repeated after a conflict, which may have been with a cleanup that removed the blob.
			err = in.storeRaw(ctx, v, s, stored || w.ID != "")
			stored = true
		}
		if err := cmp.Or(compared(), err, addPins(&v)); err != nil {
			return err
		}
		if repeated != nil {
			result = Result{Outcome: api.Unchanged, Version: *repeated}
			return nil
		}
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
		result, sent = Result{Outcome: api.Accepted, Version: v}, true
		return in.Ledger.Append(ctx, head, v)
	})

	// If the write ended before its append or lost a race, its raw state is removed. That must stay after
	// any other error, because the append may still take effect, and if the sender gave the ID, because
	// another replica may be making the same write.
	_, refused := errors.AsType[*Refusal](err)
	if stored && w.ID == "" && (!sent || refused || err == nil && result.Version.ID != v.ID) {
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

// admit returns the version that a write repeats, or an error if it may not become the head. Neither comes from a stale head.
func (in *Ingester) admit(ctx context.Context, w Write, v record.Version, head ledger.Head) (repeated *record.Version, err error) {
	if head.Lock.ForMaintenance() {
		return nil, in.confirmRefusal(ctx, head, lockRefusal(Locked, head.Lock))
	}
	if w.Followed != nil && w.Followed.HeadID != cmp.Or(head.Version, &record.Version{}).ID {
		return nil, cmp.Or(in.Ledger.Confirm(ctx, head), ErrHeadMoved)
	}
	if repeated, err = in.repeated(ctx, w, v, head); err != nil {
		return nil, err
	}
	if repeated != nil {
		return repeated, in.Ledger.Confirm(ctx, head)
	}
	if refusal := checkWritingRules(w, v, head); refusal != nil {
		refusal.head = head.Version
		return nil, in.confirmRefusal(ctx, head, refusal)
	}
	return nil, nil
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
