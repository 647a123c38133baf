package inventory

import (
	"context"
	"database/sql"
	"maps"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/helpers/loop"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/listings"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
)

// watch is what the index knows of changes elsewhere.
type watch struct {
	changes *register.Watcher
	// lost is set while any workspace may have changed without its being in the backlog.
	lost bool
	// checked is the snapshot with which every workspace in the file has been compared.
	checked *schemaSnapshot
	// rendered has the versions that an update under way may be about to store.
	rendered []register.Change
}

// A server notes in NATS that it has changed the schemas, but a CLI can write one to the store without telling any. Each question looks for that, and so does a slow poll.
const schemaPoll = time.Minute

// keepWatching fills the backlog until ctx ends or the file cannot be used.
func (in *indexer) keepWatching(ctx context.Context) error {
	polled, swept := time.Time{}, time.Now()
	var seen register.Mark
	return loop.Loop{Pause: in.Poll, Log: in.Log, Failure: "the index cannot learn what has changed"}.Run(ctx, func(ctx context.Context) error {
		if err := in.db.Check(); err != nil {
			return loop.Stop(err)
		}
		defer in.backlog.queueRetries()
		noted, answered := in.Ledger.Registers.FolderChanged(listings.SchemasFolder).Last(ctx)
		withSchemas := answered && noted != seen || time.Since(polled) > schemaPoll
		err := in.catchUp(ctx, withSchemas)
		if err == nil && withSchemas {
			polled, seen = time.Now(), noted
		}
		if err == nil && time.Since(swept) > in.Sweep {
			swept, err = time.Now(), in.addAll(ctx, routine)
		}
		return err
	})
}

// catchUp adds to the backlog every workspace that changed before the call. It counts a change of schemas only if withSchemas is set.
func (in *indexer) catchUp(ctx context.Context, withSchemas bool) (err error) {
	if withSchemas || in.schemas.Load().taken.IsZero() {
		if _, err := in.listSchemas(ctx); err != nil {
			return err
		}
	}
	var w *watch
	select {
	case w = <-in.watch:
		defer func() { in.watch <- w }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := in.noteSchemas(ctx, w); err != nil {
		return err
	}
	err = w.changes.Poll(ctx, func(c register.Change) {
		switch {
		case c.Workspace == events.Workspace{}:
			w.lost = true
		case c.RenderedID != "":
			w.rendered = append(w.rendered, c)
		default:
			in.backlog.add(c.Workspace, changed)
		}
	})
	w.rendered = in.addUnlessKnown(ctx, w.rendered)
	if err == nil && w.lost {
		err = in.addAll(ctx, unknown)
		w.lost = err != nil
	}
	return err
}

// addUnlessKnown returns the versions that it cannot judge yet. Their workspaces count as behind meanwhile.
func (in *indexer) addUnlessKnown(ctx context.Context, rendered []register.Change) (undecided []register.Change) {
	rendered = slices.DeleteFunc(rendered, func(c register.Change) bool {
		waiting, updating := in.backlog.progress(c.Workspace)
		if updating && !waiting {
			undecided = append(undecided, c)
		}
		return waiting || updating
	})
	if len(rendered) == 0 {
		return undecided
	}
	// If the file cannot be read, they all count as unknown.
	_ = in.db.Read(ctx, func(tx *sql.Tx) error {
		rendered = slices.DeleteFunc(rendered, func(c register.Change) bool {
			const known = "SELECT 1 FROM _version v JOIN _workspace w ON w.n = v.workspace WHERE w.name = ? AND v.id = ?"
			return tx.QueryRow(known, c.Workspace.String(), c.RenderedID).Scan(new(int)) == nil
		})
		return nil
	})
	for _, c := range rendered {
		in.backlog.add(c.Workspace, changed)
	}
	return undecided
}

// addAll adds the workspaces in the blob store, and those that only the file still has.
func (in *indexer) addAll(ctx context.Context, why cause) error {
	stored, err := iters.Collect(in.Catalog.Workspaces(ctx, events.Workspace{}))
	if err != nil {
		return err
	}
	// One that is being updated may be about to enter the file.
	all := in.backlog.taken()
	var name workspaceName
	err = in.db.Each(ctx, "SELECT name FROM _workspace", nil, []any{&name}, func() error {
		all[name.Workspace] = task{}
		return nil
	})
	for _, ws := range stored {
		delete(all, ws)
	}
	// Those that were deleted go first.
	for _, ws := range append(slices.Collect(maps.Keys(all)), stored...) {
		in.backlog.add(ws, why)
	}
	return err
}
