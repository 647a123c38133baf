package render

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/query/timeline"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// sweepRun queues either the recent versions that new schemas could improve, or the others. It works
// in batches, and stores a checkpoint after each.
type sweepRun struct {
	*Stage
	register register.Register[sweepProgress]
	recent   bool
	// names and replaced are what changedSince returns for the schemas of the checkpoint.
	names    []string
	replaced []schemacache.Revision
	at       checkpoint
	queued   atomic.Int64
}

func (r *sweepRun) queueVersions(ctx context.Context) error {
	defer func() {
		if n := r.queued.Load(); n > 0 {
			r.Log.Info("schemas changed", zap.Strings("providers", r.names), zap.Int64("versions", n), zap.String("queue", string(r.queue())))
		}
	}()
	for _, name := range r.names {
		if name < r.at.Name {
			continue
		}
		if name > r.at.Name {
			r.at.Name, r.at.Want = name, ""
		}
		if err := inBatches(ctx, r.sweepBatch, r.Catalog.Wants(ctx, name, r.at.Want), r.queueWanting); err != nil {
			return err
		}
	}
	if len(r.replaced) == 0 {
		return nil
	}
	// A version that was rendered with a replaced or deleted schema has no want that would lead to it, so
	// every report has to be read. That is rare. Current versions go first, however old they are.
	if r.recent {
		return inBatches(ctx, r.sweepBatch, r.Catalog.Workspaces(ctx, r.at.Workspace), r.queueCurrentWithReplaced)
	}
	return inBatches(ctx, r.sweepBatch, r.entriesAfter(ctx, r.at.Workspace, r.at.Version), r.queueRenderedWithReplaced)
}

func inBatches[T any](ctx context.Context, size int, items iter.Seq2[T, error], do func(context.Context, []T) error) error {
	var batch []T
	for item, err := range items {
		if err != nil {
			return err
		}
		if batch = append(batch, item); len(batch) == size {
			if err := do(ctx, batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return do(ctx, batch)
}

func (r *sweepRun) queue() queue.Queue {
	if r.recent {
		return queue.Recent
	}
	return queue.Bulk
}

func (r *sweepRun) enqueue(ctx context.Context, v record.Version) error {
	if err := r.Ledger.Queues.Enqueue(ctx, r.queue(), v); err != nil {
		return err
	}
	r.queued.Add(1)
	return nil
}

func (r *sweepRun) storeCheckpoint(ctx context.Context) error {
	return r.register.Update(ctx, func(p *sweepProgress) {
		_, unfinished := p.fields(r.recent)
		*unfinished = &r.at
	})
}

func (r *sweepRun) storeEnd(ctx context.Context, complete bool) error {
	return r.register.Update(ctx, func(p *sweepProgress) {
		if !r.recent {
			p.Queued = time.Now()
		}
		if complete {
			finished, unfinished := p.fields(r.recent)
			*finished, *unfinished = r.at.Schemas, nil
		}
	})
}

// unlessDamaged lets the sweep go on past a version whose record cannot be read.
func (r *sweepRun) unlessDamaged(ws events.Workspace, id string, err error) error {
	if !catalog.IsDamage(err) {
		return err
	}
	r.Log.Warn("a damaged version cannot be rendered with the new schemas; run `statemill verify`",
		zap.Stringer("workspace", ws), zap.String("version", id), zap.Error(err))
	return nil
}

func (r *sweepRun) queueWanting(ctx context.Context, wants []api.Want) error {
	last := wants[len(wants)-1].Position
	wants = slices.DeleteFunc(wants, func(w api.Want) bool { return r.recent != (time.Since(w.Arrived) < recentWindow) })
	slices.SortStableFunc(wants, func(a, b api.Want) int { return b.Arrived.Compare(a.Arrived) })
	cached := sync.OnceValues(func() (schemacache.Snapshot, error) { return r.Schemas.Snapshot(ctx) })
	if err := parallel.ForEach(ctx, sweepWidth, wants, func(ctx context.Context, w api.Want) error {
		v, err := r.Catalog.VersionOfWant(ctx, w)
		if v == nil {
			return r.unlessDamaged(w.Workspace, w.VersionID, err)
		}
		if !r.isDue(ctx, *v, cached) {
			return nil
		}
		return r.enqueue(ctx, *v)
	}); err != nil {
		return err
	}
	r.at.Want = last
	return r.storeCheckpoint(ctx)
}

// isDue reports whether the provider that the sweep is at is the first whose schemas may improve a version.
// If that cannot be told, the version is queued, which costs only time.
func (r *sweepRun) isDue(ctx context.Context, v record.Version, cached func() (schemacache.Snapshot, error)) bool {
	result, _ := r.Catalog.Render(ctx, v)
	if result == nil {
		return true
	}
	due, wanted := false, false
	for _, m := range result.Missing {
		name := path.Base(m.Provider)
		if name > r.at.Name || !slices.Contains(r.names, name) {
			continue
		}
		switch holds, err := basisHolds(ctx, result.Bases, m.Provider, cached); {
		case err != nil:
			return true
		case name == r.at.Name:
			due, wanted = due || !holds, true
		case !holds:
			return false // It was queued for that name.
		}
	}
	// A render removes a want that the result does not name.
	return due || !wanted
}

func basisHolds(ctx context.Context, bases []jsonstate.Basis, provider string, cached func() (schemacache.Snapshot, error)) (bool, error) {
	n := slices.IndexFunc(bases, func(b jsonstate.Basis) bool { return b.Provider == provider })
	if n < 0 {
		return false, nil
	}
	snapshot, err := cached()
	if err != nil {
		return false, err
	}
	return snapshot.Holds(ctx, bases[n])
}

// workspaceEntry is a catalog entry, with the workspace that it is in.
type workspaceEntry struct {
	workspace events.Workspace
	catalog.Entry
}

// entriesAfter yields the entries that follow a position in a workspace, and then those of all later workspaces.
func (r *sweepRun) entriesAfter(ctx context.Context, first events.Workspace, position string) iter.Seq2[workspaceEntry, error] {
	workspaces, err := iters.Collect(r.Catalog.Workspaces(ctx, first))
	if position != "" {
		workspaces = slices.Insert(workspaces, 0, first)
	}
	after := map[events.Workspace]string{first: position}
	return iters.FlatMap(iters.Of(workspaces, err), func(ws events.Workspace) iter.Seq2[workspaceEntry, error] {
		return iters.Map(r.Catalog.Entries(ctx, ws, after[ws]), func(e catalog.Entry) (*workspaceEntry, error) { return &workspaceEntry{ws, e}, nil })
	})
}

func (r *sweepRun) queueRenderedWithReplaced(ctx context.Context, entries []workspaceEntry) error {
	if err := parallel.ForEach(ctx, sweepWidth, entries, func(ctx context.Context, e workspaceEntry) error {
		v, err := r.Catalog.Version(ctx, e.workspace, e.ID)
		if v == nil {
			return r.unlessDamaged(e.workspace, e.ID, err)
		}
		return r.queueIfReplaced(ctx, *v)
	}); err != nil {
		return err
	}
	last := entries[len(entries)-1]
	r.at.Workspace, r.at.Version = last.workspace, last.Position
	return r.storeCheckpoint(ctx)
}

func (r *sweepRun) queueCurrentWithReplaced(ctx context.Context, workspaces []events.Workspace) error {
	if err := parallel.ForEach(ctx, sweepWidth, workspaces, func(ctx context.Context, ws events.Workspace) error {
		var current *catalog.Listed
		head, err := r.Ledger.HeadForDisplay(ctx, ws)
		if err == nil {
			current, err = timeline.New(r.Ledger, r.Catalog).Current(ctx, ws, head)
		}
		// One workspace must not hold up the rest. The sweep of all versions reaches it, and reports its damage.
		if err != nil || current == nil || current.Damage != nil {
			return ctx.Err()
		}
		return r.queueIfReplaced(ctx, current.Version)
	}); err != nil {
		return err
	}
	r.at.Workspace = workspaces[len(workspaces)-1]
	return r.storeCheckpoint(ctx)
}

func (r *sweepRun) queueIfReplaced(ctx context.Context, v record.Version) error {
	report, err := r.Catalog.Report(ctx, v)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, record.ErrCorrupt), report != nil && uses(report, r.replaced):
		return r.enqueue(ctx, v)
	default:
		return err
	}
}

// uses also counts a schema that fitted but was not chosen, because it too decides what is sensitive.
func uses(report *jsonstate.Report, revisions []schemacache.Revision) bool {
	for _, p := range report.Providers {
		for _, use := range p.Schemas {
			if slices.ContainsFunc(revisions, func(r schemacache.Revision) bool {
				return r.Provider == use.Provider && r.Version == use.Version ||
					r.Provider == p.Provider && slices.Contains(use.AlsoFit, r.Version) ||
					slices.Contains(use.AlsoFit, r.Provider+"@"+r.Version)
			}) {
				return true
			}
		}
	}
	return false
}
