package inspect

import (
	"context"
	"errors"
	"iter"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

var errStopped = errors.New("the caller stopped reading")

// Backlog returns nil if Log's caller can take more entries. Otherwise it returns a channel that is
// closed once the caller can, and Log waits for that with none of the memory budget.
type Backlog func() (cleared <-chan struct{})

// Log yields, newest first, the versions on the line in which anything at or beneath an address changed. A
// version that cannot be read is reported, and those on its two sides are compared.
//
// It holds part of the memory budget while it yields, so the caller's loop must not wait for a client.
func (r *Reader) Log(ctx context.Context, ws events.Workspace, address string, backlog Backlog) iter.Seq2[api.LogEntry, error] {
	return r.LogAmong(ctx, ws, r.status.Line(ctx, ws, ""), address, backlog)
}

// LogAmong is Log for a part of the line. That must have every version that changed the address, with the one before it.
func (r *Reader) LogAmong(ctx context.Context, ws events.Workspace, line iter.Seq2[catalog.Listed, error], address string, backlog Backlog) iter.Seq2[api.LogEntry, error] {
	return func(yield func(api.LogEntry, error) bool) {
		w := logWalk{Reader: r, address: address, held: r.loader.NewReservation(), backlog: backlog, yield: yield}
		defer w.held.Release()
		if err := w.run(ctx, ws, line); err != nil && !errors.Is(err, errStopped) {
			yield(api.LogEntry{}, err)
		}
	}
}

// logWalk goes back through a workspace's versions, holding two at a time.
type logWalk struct {
	*Reader
	address string
	held    *loader.Reservation
	backlog Backlog
	yield   func(api.LogEntry, error) bool

	// current is what the workspace's current version marks. If that cannot be read, hideAll is set.
	current *jsonstate.Secrets
	hideAll bool
	// newer is the last version that was read, which waits to be compared with the next.
	newer     *record.Version
	newerSide diff.Side
}

func (w *logWalk) run(ctx context.Context, ws events.Workspace, line iter.Seq2[catalog.Listed, error]) (err error) {
	// The walk meets the same fault in that version, and reports it.
	panicked := parallel.Catch(func() { w.current, err = w.currentSecrets(ctx, ws) }) != nil
	w.hideAll = panicked || catalog.IsDamage(err) || errors.As(err, new(*schemacache.DamageError))
	if err != nil && !w.hideAll {
		return err
	}
	for listed, err := range line {
		if err != nil {
			return err
		}
		v := listed.Version
		if listed.Damage != nil {
			if err := w.emit(v, api.LogEntry{Skipped: catalog.DescribeDamage(listed.Damage)}); err != nil {
				return err
			}
			continue
		}
		// The platform's copy of a live version has the same bytes.
		if w.newer != nil && w.newer.SHA256 == v.SHA256 {
			w.newer = &v
			continue
		}
		if err := w.reserve(ctx, v); err != nil {
			return err
		}
		var side diff.Side
		skipped, err := w.withState(ctx, v, func(state *jsonstate.State) { side = diff.Within(state.Hiding(w.current), w.address) })
		if skipped != "" {
			err = w.emit(v, api.LogEntry{Skipped: skipped})
		} else if err == nil {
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
// for the caller or for other requests.
func (w *logWalk) reserve(ctx context.Context, v record.Version) error {
	size := v.Size
	if w.newer != nil {
		size += w.newer.Size
	}
	cleared := w.backlog()
	if cleared == nil && w.held.TryAcquire(size) {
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
	if err := w.held.Acquire(ctx, size); err != nil || w.newer == nil {
		return err
	}
	newer := *w.newer
	skipped, err := w.withState(ctx, newer, func(state *jsonstate.State) { w.newerSide = diff.Within(state.Hiding(w.current), w.address) })
	if skipped == "" {
		return err
	}
	w.newer = nil
	return w.emit(newer, api.LogEntry{Skipped: skipped})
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
	return w.emit(*w.newer, entry)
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
