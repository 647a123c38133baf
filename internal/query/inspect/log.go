package inspect

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

var errStopped = errors.New("the caller stopped reading")

// Backlog returns nil if Log's caller can take more entries. Otherwise it returns a channel that is
// closed once the caller can, and Log waits for that with none of the memory budget.
type Backlog func() (cleared <-chan struct{})

// Log yields, newest first, the versions on the line in which anything at or beneath an address changed. A
// version that cannot be read is reported, and those on its two sides are compared. line may leave out all but the
// versions that changed the address, and the one before each.
//
// It holds part of the memory budget while it yields, so the caller's loop must not wait for a client.
func (r *Inspector) Log(ctx context.Context, ws events.Workspace, line iter.Seq2[catalog.Listed, error], address string, backlog Backlog) iter.Seq2[api.LogEntry, error] {
	return func(yield func(api.LogEntry, error) bool) {
		w := logWalk{Inspector: r, address: address, held: r.loader.NewReservation(), backlog: backlog, yield: yield}
		defer w.held.Release()
		if err := w.run(ctx, ws, line); err != nil && !errors.Is(err, errStopped) {
			yield(api.LogEntry{}, err)
		}
	}
}

// logWalk goes back through a workspace's versions, holding two at a time.
type logWalk struct {
	*Inspector
	address string
	held    *loader.Reservation
	backlog Backlog
	yield   func(api.LogEntry, error) bool

	// current is what the workspace's current version marks. If that cannot be read, hideAll is set.
	current *jsonstate.Secrets
	hideAll bool
	marks   *Marks
	// newer is the last version that was read, which waits to be compared with the next.
	newer     *catalog.Listed
	newerSide diff.Side
}

func (w *logWalk) run(ctx context.Context, ws events.Workspace, line iter.Seq2[catalog.Listed, error]) (err error) {
	w.current, err = w.currentSecrets(ctx, ws)
	// The walk meets the same fault in that version, and reports it.
	fault, _, _ := Classify(err)
	if w.hideAll = fault == Damaged || fault == Locked; err != nil && !w.hideAll {
		return err
	}
	if w.marks, err = w.Inspector.marks(ctx, ws); err != nil {
		return err
	}
	defer func() {
		w.held.Release()
		w.marks.Save(ctx)
	}()
	for v, err := range line {
		if err == nil {
			err = w.reserve(ctx, v)
		}
		if err != nil {
			return err
		}
		side, readable, err := w.read(ctx, v)
		if readable {
			err = w.compare(ctx, v.ID, side)
			w.newer, w.newerSide = &v, side
		}
		if err != nil {
			return err
		}
	}
	return w.compare(ctx, "", diff.Side{})
}

// reserve makes room for the next version. It keeps the newer one in memory, unless it has to wait
// for the caller, for a key, for the marks of other versions or for other requests.
func (w *logWalk) reserve(ctx context.Context, v catalog.Listed) error {
	var newerSize int64
	if w.newer != nil {
		newerSize = w.loader.Size(w.newer.Version)
	}
	cleared := w.backlog()
	if cleared == nil && !w.marks.IsBehind(positionOf(v)) && !w.loader.NeedsKey(v.Version) && w.held.TryAcquire(newerSize+w.loader.Size(v.Version)) {
		return nil
	}
	w.newerSide = diff.Side{}
	w.held.Release()
	if cleared != nil {
		select {
		case <-cleared:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := w.marks.Cover(ctx, positionOf(v), w.marks.ReadMarks); err != nil {
		return err
	}
	if err := w.held.AcquireFor(ctx, newerSize, v.Version); err != nil || w.newer == nil {
		return err
	}
	side, readable, err := w.read(ctx, *w.newer)
	if w.newerSide = side; !readable {
		w.newer = nil
	}
	return err
}

// read reports a version that cannot be read.
func (w *logWalk) read(ctx context.Context, v catalog.Listed) (side diff.Side, readable bool, _ error) {
	var errMarks error
	err := w.withState(ctx, v, func(state *jsonstate.State) {
		errMarks = w.marks.Add(ctx, positionOf(v), state)
		side = diff.Within(state.Hiding(w.current).Hiding(w.marks.At(positionOf(v))), w.address)
	})
	fault, skipped, err := Classify(cmp.Or(err, errMarks))
	if (fault == Damaged || fault == Locked) && !w.hideAll && !w.marks.has(positionOf(v)) {
		skipped += "; what it marks is unknown, so no value of an earlier version is shown"
	}
	if skipped != "" {
		return side, false, w.emit(v.Version, api.LogEntry{Skipped: skipped})
	}
	return side, err == nil, err
}

func (w *logWalk) compare(ctx context.Context, olderID string, older diff.Side) error {
	if w.newer == nil {
		return nil
	}
	entry := api.LogEntry{From: olderID}
	for change, err := range diff.Changes(ctx, older, w.newerSide) {
		if err != nil {
			return err
		}
		if w.hideAll {
			change = diff.WithoutValues(change)
		}
		entry.Changes = append(entry.Changes, change)
	}
	if entry.Changes == nil {
		return nil
	}
	return w.emit(w.newer.Version, entry)
}

func (w *logWalk) emit(v record.Version, entry api.LogEntry) error {
	entry = Describe(v, entry)
	if w.hideAll && entry.Skipped != "" {
		entry.Skipped += "; no value is shown while the current version cannot be read"
	}
	if !w.yield(entry, nil) {
		return errStopped
	}
	return nil
}

// positionOf allows for a version that has no entry, and for one whose record is damaged.
func positionOf(v catalog.Listed) string {
	return cmp.Or(v.Entry.Position, catalog.Position(v.Version))
}
