package inventory

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/helpers/loop"

	"github.com/statemill/statemill/internal/helpers/iters"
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

// A CLI can write a schema to the store without telling any server. Each question looks for that, and so does a slow poll.
const schemaPoll = time.Minute

// keepWatching fills the backlog until ctx ends or the file cannot be used.
func (in *indexer) keepWatching(ctx context.Context) error {
	polled, swept := time.Time{}, time.Now()
	return loop.Loop{Pause: in.Poll, Log: in.Log, Failure: "the index cannot learn what has changed"}.Run(ctx, func(ctx context.Context) error {
		if err := in.db.Check(); err != nil {
			return loop.Stop(err)
		}
		defer in.backlog.queueRetries()
		withSchemas := time.Since(polled) > schemaPoll
		err := in.catchUp(ctx, withSchemas)
		if err == nil && withSchemas {
			polled = time.Now()
		}
		if err == nil && time.Since(swept) > in.Sweep {
			swept, err = time.Now(), in.addAll(ctx, routine)
		}
		return err
	})
}

// catchUp adds to the backlog every workspace that changed before the call. It counts a change of schemas only if withSchemas is set.
func (in *indexer) catchUp(ctx context.Context, withSchemas bool) (err error) {
	var snapshot *schemaSnapshot
	if withSchemas || in.schemas.Load() == nil {
		if snapshot, err = in.listSchemas(ctx); err != nil {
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
	if err := in.noteSchemas(ctx, w, snapshot); err != nil {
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

// schemaSnapshot is what the schema cache held at one moment. It never changes.
type schemaSnapshot struct {
	taken time.Time
	// digests are by a provider's short name, and for all of them under everyProvider.
	digests map[string]string
}

// everyProvider stands for the providers of a state that could not be read.
const everyProvider = "*"

func (in *indexer) listSchemas(ctx context.Context) (*schemaSnapshot, error) {
	s := &schemaSnapshot{taken: time.Now(), digests: map[string]string{}}
	revisions, err := in.Schemas.Revisions(ctx, "")
	for _, r := range revisions {
		for _, name := range []string{path.Base(r.Provider), everyProvider} {
			s.digests[name] = fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.digests[name]+r.Provider+" "+r.Version+" "+r.ID)))
		}
	}
	return s, err
}

// digest identifies the schemas of the providers in a list with spaces. It is never empty.
func (s *schemaSnapshot) digest(names string) string {
	var digests []string
	for name := range strings.FieldsSeq(names) {
		digests = append(digests, s.digests[name])
	}
	return "." + strings.Join(digests, ".")
}

// noteSchemas adds the workspaces that were indexed with other schemas. snapshot may be nil.
func (in *indexer) noteSchemas(ctx context.Context, w *watch, snapshot *schemaSnapshot) error {
	if known := in.schemas.Load(); snapshot != nil && (known == nil || snapshot.taken.After(known.taken)) {
		in.schemas.Store(snapshot)
	}
	snapshot = in.schemas.Load()
	// After a start, every workspace is checked anyway.
	if w.checked == nil || maps.Equal(w.checked.digests, snapshot.digests) {
		w.checked = snapshot
		return nil
	}
	for ws := range in.backlog.taken() {
		in.backlog.add(ws, unknown)
	}
	const used = "SELECT DISTINCT w.name, v.provider_names, v.schemas FROM _version v JOIN _workspace w ON w.n = v.workspace WHERE v.schemas != ''"
	var name workspaceName
	var providers, digest string
	err := in.db.Each(ctx, used, nil, []any{&name, &providers, &digest}, func() error {
		if snapshot.digest(providers) != digest {
			in.backlog.add(name.Workspace, unknown)
		}
		return nil
	})
	if err == nil {
		w.checked = snapshot
	}
	return err
}
