package maintenance

import (
	"cmp"
	"context"
	"slices"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/record"
)

// remove deletes versions, given oldest first, in the opposite order to a write: records, then the
// ledger, then the bytes. If it is interrupted, the tombstones say what is left to do. unlink is called
// before their ledger entries are removed, and must see to it that the head is none of them.
func (w workspace) remove(ctx context.Context, versions []*version, unlink func(ctx context.Context, ids map[string]bool) error) error {
	ids := map[string]bool{}
	var history, live []*version
	for _, v := range versions {
		ids[v.ID] = true
		if v.Live() {
			live = append(live, v)
		} else {
			history = append(history, v)
		}
	}
	// The newest live version goes last, so that a recovery in between cannot make an older one the head.
	last := max(0, len(live)-1)
	for _, batch := range [][]*version{append(history, live[:last]...), live[last:]} {
		err := parallel.ForEach(ctx, concurrency, batch, func(ctx context.Context, v *version) error { return w.catalog.PutTombstone(ctx, v.Version) })
		if err != nil {
			return err
		}
	}
	if err := unlink(ctx, ids); err != nil {
		return err
	}
	if err := w.ledger.Remove(ctx, w.ws, ids); err != nil {
		return err
	}
	// A write that began before its tombstone may have added a catalog entry since the last listing.
	files, err := w.catalog.Files(ctx, w.ws)
	if err != nil {
		return err
	}
	return parallel.ForEach(ctx, concurrency, versions, func(ctx context.Context, v *version) error {
		return w.catalog.Erase(ctx, v.Version, cmp.Or(files[v.ID], &v.files).Entries)
	})
}

// keepHead is remove's unlink for versions that cannot be the head.
func keepHead(context.Context, map[string]bool) error { return nil }

// failures returns the workspace's failed jobs that selects accepts.
func (w workspace) failures(ctx context.Context, selects func(record.Failure) bool) ([]record.Failure, error) {
	all, err := iters.Collect(w.catalog.Failures(ctx, ""))
	return slices.DeleteFunc(all, func(f record.Failure) bool { return f.Workspace != w.ws || !selects(f) }), err
}

func (w workspace) deleteFailures(ctx context.Context, failures []record.Failure) error {
	return parallel.ForEach(ctx, concurrency, failures, func(ctx context.Context, f record.Failure) error { return w.catalog.DeleteFailure(ctx, f.ID) })
}

// removeOrphans deletes those of the given orphans that still are. A write that is under way looks the
// same, so this needs the workspace's lock, which makes such a write start again or fail.
func (w workspace) removeOrphans(ctx context.Context, orphans []*version, who string) error {
	if _, err := w.lock(ctx, record.Lock{ID: record.CleanupLock, Operation: "cleanup", Who: who}); err != nil {
		return err
	}
	now, err := w.readContents(ctx)
	err = cmp.Or(err, now.ledgerErr)
	if err == nil {
		still := slices.DeleteFunc(now.orphans, func(v *version) bool { return !hasID(orphans, v.ID) })
		err = w.remove(ctx, still, keepHead)
	}
	return cmp.Or(err, w.unlock(ctx, record.CleanupLock))
}

func hasID(versions []*version, id string) bool {
	return slices.ContainsFunc(versions, func(v *version) bool { return v.ID == id })
}
