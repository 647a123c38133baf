package render

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/store/listings"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	sweepRegister = "schemas"
	// A live version this recent may have a publish or a person waiting for it.
	recentWindow = 24 * time.Hour
	// sweepWidth hides a bucket's latency.
	sweepWidth = 8
	// defaultSweepBatch is the wants or versions that a sweep holds in memory, and repeats after a restart.
	defaultSweepBatch = 1000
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
	// RecentCheckpoint and AllCheckpoint are set while a sweep is unfinished.
	RecentCheckpoint *checkpoint `json:"young_checkpoint,omitempty"`
	AllCheckpoint    *checkpoint `json:"all_checkpoint,omitempty"`
	// Queued is when the last sweep of all versions ended.
	Queued time.Time `json:"queued,omitzero"`
	// Owner is the replica that may sweep, until Until. If two overlap, they only queue a version twice.
	Owner string    `json:"owner,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// checkpoint is how far one sweep has got.
type checkpoint struct {
	// Schemas is what the cache held when the sweep began. Later arrivals wait for the next sweep.
	Schemas snapshot `json:"schemas"`
	// Name is a provider's short name, and Want is the position of the last of its wants that is done.
	Name string `json:"name,omitempty"`
	Want string `json:"want,omitempty"`
	// Workspace and Version are the position of the last version whose report was read. A sweep of recent versions sets only Workspace.
	Workspace events.Workspace `json:"workspace,omitzero"`
	Version   string           `json:"version,omitempty"`
}

// fields returns those for either the recent versions or all versions.
func (p *sweepProgress) fields(recent bool) (finished *snapshot, unfinished **checkpoint) {
	if recent {
		return &p.Recent, &p.RecentCheckpoint
	}
	return &p.All, &p.AllCheckpoint
}

// due returns the sweep to resume or begin, or nil if there is nothing to do.
func (p *sweepProgress) due(now snapshot, recent bool) *sweepRun {
	finished, unfinished := p.fields(recent)
	run := &sweepRun{recent: recent, at: checkpoint{Schemas: now}}
	if *unfinished != nil {
		run.at = **unfinished
	}
	run.names, run.replaced = run.at.Schemas.changedSince(*finished)
	if len(run.names) == 0 && *unfinished == nil {
		return nil
	}
	return run
}

// Lease implements register.Leased.
func (p *sweepProgress) Lease() (owner *string, end *time.Time) { return &p.Owner, &p.Until }

// changedSince returns the sorted names whose schemas differ, and the provider versions that were replaced or deleted.
func (now snapshot) changedSince(before snapshot) (names []string, replaced []schemacache.Revision) {
	for name, revisions := range now {
		for _, r := range revisions {
			if !slices.Contains(before[name], r) {
				names = append(names, name)
				if r.Supersedes {
					replaced = append(replaced, r)
				}
			}
		}
	}
	// A repair removes a damaged version, and leaves no revision that supersedes it.
	for name, revisions := range before {
		for _, r := range revisions {
			if !slices.Contains(now[name], r) {
				names, replaced = append(names, name), append(replaced, r)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), replaced
}

var errNoSweepDue = errors.New("no sweep is due")

// sweep takes the next step, if one is due and no other replica is taking it.
func (s *Stage) sweep(ctx context.Context, now snapshot) error {
	stored := register.New[sweepProgress](s.Ledger.Registers, sweepRegister)
	var run *sweepRun
	err := register.WithLease(ctx, stored, s.Workers.Lease(), func(p *sweepProgress) (err error) {
		run, err = s.nextSweep(ctx, p, now)
		return err
	}, func(leased context.Context) error {
		run.Stage, run.register = s, stored
		// A replica that went on rendering from an older listing would store wants that this sweep has passed.
		failure := s.Ledger.Registers.FolderChanged(listings.SchemasFolder).Note(ctx)
		if failure == nil {
			failure = run.queueVersions(leased)
		}
		return errors.Join(failure, run.storeEnd(ctx, failure == nil))
	})
	if errors.Is(err, register.ErrLeaseHeld) || errors.Is(err, errNoSweepDue) {
		return nil
	}
	return err
}

// nextSweep prefers the recent versions. A sweep of all versions waits for the jobs of the last one.
func (s *Stage) nextSweep(ctx context.Context, p *sweepProgress, now snapshot) (*sweepRun, error) {
	if run := p.due(now, true); run != nil {
		return run, nil
	}
	run := p.due(now, false)
	if run == nil {
		return nil, errNoSweepDue
	}
	backlog, err := s.Ledger.Queues.Backlog(ctx, queue.Bulk)
	if err == nil && backlog.Jobs > 0 && backlog.Oldest.Before(p.Queued) {
		err = errNoSweepDue
	}
	return run, err
}
