// Package status describes workspaces, versions and queues in the API's terms, from the catalog and the ledger.
package status

import (
	"cmp"
	"context"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// Reader describes what is stored.
type Reader struct {
	ledger  *ledger.Ledger
	catalog *catalog.Catalog
	// known has records that need not be read, by Position.
	known map[string]record.Version
}

// New returns a reader.
func New(l *ledger.Ledger, c *catalog.Catalog) *Reader { return &Reader{ledger: l, catalog: c} }

// Workspace describes a workspace. One with nothing in it has neither Latest nor Lock.
func (r *Reader) Workspace(ctx context.Context, ws events.Workspace) (api.Workspace, error) {
	described := api.Workspace{Name: ws}
	head, err := r.ledger.HeadForDisplay(ctx, ws)
	var latest *catalog.Listed
	if catalog.IsDamage(err) {
		described.Damage = err.Error()
		latest, err = r.newest(ctx, ws, func(v catalog.Listed) bool { return v.Entry.Live })
	} else if err == nil {
		latest, err = r.latest(ctx, ws, head)
	}
	if lock := head.Lock; lock != nil {
		described.Lock = &api.Lock{ID: lock.ID, Who: lock.Who, Operation: lock.Operation, Created: lock.Created}
	}
	if err != nil || latest == nil {
		return described, err
	}
	view, err := r.View(ctx, ws)
	if err != nil {
		return described, err
	}
	newestLive := cmp.Or(head.Version, &latest.Version)
	if view.published {
		described.Unpublished, described.Hold = newestLive.Number-min(newestLive.Number, view.cursor.Number), (*api.Hold)(view.cursor.Hold)
	}
	if newestLive.ID != latest.ID {
		described.Head = new(api.Version)
		if *described.Head, err = view.Describe(ctx, *newestLive); err != nil {
			return described, err
		}
	}
	note, err := r.catalog.SourceNote(ctx, ws)
	if catalog.IsDamage(err) {
		described.Warning = catalog.DescribeDamage(err)
	} else if err != nil {
		return described, err
	}
	described.DeletedAtSource = note.DeletedAfter == latest.ID
	if note.WarningHead == newestLive.ID {
		described.Warning = note.Warning
	}
	version, err := view.describeListed(ctx, *latest)
	described.Latest = &version
	return described, err
}

// IsDeletedAtSource reports whether a current version came from a key that its bucket no longer has.
func (r *Reader) IsDeletedAtSource(ctx context.Context, current record.Version) (bool, error) {
	if current.Source.Kind != record.FromBucket {
		return false, nil
	}
	note, err := r.catalog.SourceNote(ctx, current.Workspace)
	return note.DeletedAfter == current.ID, err
}

// Pipeline describes the jobs of the workspaces in scope and, if that is all of them, the streams.
func (r *Reader) Pipeline(ctx context.Context, scope pattern.Set) (status api.Status, err error) {
	if !scope.MatchesAll() {
		return r.pipelineWithin(ctx, scope)
	}
	for _, queue := range ledger.Queues() {
		backlog, err := r.ledger.Backlog(ctx, queue)
		if err != nil {
			return status, err
		}
		status.Queues = append(status.Queues, backlog)
	}
	if status.Streams, err = r.ledger.Usage(ctx); err != nil {
		return status, err
	}
	status.Failed, err = r.catalog.CountFailures(ctx)
	return status, err
}

func (r *Reader) pipelineWithin(ctx context.Context, scope pattern.Set) (api.Status, error) {
	status := api.Status{Streams: []api.Usage{}}
	for _, queue := range ledger.Queues() {
		backlog, err := r.ledger.BacklogWithin(ctx, queue, scope)
		if err != nil {
			return status, err
		}
		status.Queues = append(status.Queues, backlog)
	}
	for _, err := range r.Failures(ctx, scope, "") {
		if err != nil {
			return status, err
		}
		status.Failed++
	}
	return status, nil
}
