package render

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	sweepRegister = "schemas"
	// A live version this recent may have a publish or a person waiting for it.
	recentWindow = 24 * time.Hour
	// sweepWidth hides a bucket's latency.
	sweepWidth = 8
)

// sweepProgress is how far the replicas have got with the schemas that arrived. If it is lost, every
// schema counts as new, which costs only time.
//
// Recent versions are queued at once. The rest wait until schemas stop arriving and the jobs of the
// last sweep are done, so that a search that tries ten releases does not render all history ten times.
type sweepProgress struct {
	// Recent and All are the schemas for which the recent versions, and all versions, have been queued.
	Recent snapshot `json:"young"`
	All    snapshot `json:"all"`
	// Queued is when the last sweep of all versions ended.
	Queued time.Time `json:"queued,omitzero"`
	// Owner is the replica that may sweep, until Until. If two overlap, they only queue a version twice.
	Owner string    `json:"owner,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// Lease implements ledger.Leased.
func (p *sweepProgress) Lease() (owner *string, end *time.Time) { return &p.Owner, &p.Until }

// changedSince returns the names that have new or different schemas, and the revisions that took another's place.
func (now snapshot) changedSince(before snapshot) (names []string, replaced []schemacache.Revision) {
	for name, revisions := range now {
		if slices.Equal(revisions, before[name]) {
			continue
		}
		names = append(names, name)
		for _, r := range revisions {
			if slices.ContainsFunc(before[name], func(old schemacache.Revision) bool {
				return old.Provider == r.Provider && old.Version == r.Version && old.ID != r.ID
			}) {
				replaced = append(replaced, r)
			}
		}
	}
	return names, replaced
}

// sweep takes the next step, if one is due and no other replica is taking it.
func (s *Stage) sweep(ctx context.Context, now snapshot) error {
	register := ledger.NewRegister[sweepProgress](s.Ledger, sweepRegister)
	p, rev, err := register.Get(ctx)
	if err != nil || time.Now().Before(p.Until) {
		return err
	}
	names, _ := now.changedSince(p.Recent)
	recent := len(names) > 0
	var replaced []schemacache.Revision
	if !recent {
		names, replaced = now.changedSince(p.All)
		if len(names) == 0 {
			return nil
		}
		if backlog, err := s.Ledger.Backlog(ctx, ledger.Bulk); err != nil || backlog.Jobs > 0 && backlog.Oldest.Before(p.Queued) {
			return err
		}
	}
	lease, err := ledger.Acquire(ctx, register, p, rev, s.Workers.Lease())
	if errors.Is(err, ledger.ErrConflict) {
		return nil
	}
	if err != nil {
		return err
	}
	failure := s.queueWanting(lease.Context(), names, recent)
	if failure == nil && len(replaced) > 0 {
		failure = s.queueRenderedWith(lease.Context(), replaced)
	}
	return errors.Join(failure, lease.Release(ctx, func(p *sweepProgress, _ bool) {
		if !recent {
			p.Queued = time.Now()
		}
		switch {
		case failure != nil:
		case recent:
			p.Recent = now
		default:
			p.All = now
		}
	}))
}

// queueWanting queues either the recent versions that want one of the providers, or the others.
func (s *Stage) queueWanting(ctx context.Context, names []string, recent bool) error {
	var wants []catalog.Want
	found := map[string]bool{}
	for _, name := range names {
		for w, err := range s.Catalog.Wants(ctx, name, "") {
			if err != nil {
				return err
			}
			if id := w.Workspace.String() + "@" + w.VersionID; !found[id] && recent == (time.Since(w.Arrived) < recentWindow) {
				found[id], wants = true, append(wants, w)
			}
		}
	}
	queue := ledger.Bulk
	if recent {
		queue = ledger.Recent
		slices.SortFunc(wants, func(a, b catalog.Want) int { return b.Arrived.Compare(a.Arrived) })
	}
	if len(wants) > 0 {
		s.Log.Info("schemas arrived", zap.Strings("providers", names), zap.Int("versions", len(wants)), zap.String("queue", string(queue)))
	}
	return parallel.ForEach(ctx, sweepWidth, wants, func(ctx context.Context, w catalog.Want) error {
		v, err := s.Catalog.VersionOfWant(ctx, w)
		if v == nil {
			return err
		}
		return s.Ledger.Enqueue(ctx, queue, *v)
	})
}

// queueRenderedWith queues the versions that were rendered with a schema that has since been replaced.
// They have no wants that would lead to them, so every report has to be read. That is rare.
func (s *Stage) queueRenderedWith(ctx context.Context, replaced []schemacache.Revision) error {
	for ws, err := range s.Catalog.Workspaces(ctx, events.Workspace{}) {
		if err != nil {
			return err
		}
		for v, err := range s.Catalog.Versions(ctx, ws, "") {
			if err != nil {
				return err
			}
			report, err := s.Catalog.Report(ctx, v.Version)
			if errors.Is(err, record.ErrCorrupt) || report != nil && uses(report, replaced) {
				err = s.Ledger.Enqueue(ctx, ledger.Bulk, v.Version)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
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
