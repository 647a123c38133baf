package history

import (
	"context"
	"errors"
	"iter"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/diff"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/internal/status"
	"github.com/statemill/statemill/pkg/events"
)

var errStopped = errors.New("the caller stopped reading")

// Log yields, newest first, the versions in which anything at or beneath an address changed. A
// version that cannot be read is reported, and those on its two sides are compared.
func (r *Reader) Log(ctx context.Context, ws events.Workspace, address string) iter.Seq2[api.LogEntry, error] {
	return func(yield func(api.LogEntry, error) bool) {
		w := logWalk{Reader: r, address: address, held: reservation{budget: r.budget}, yield: yield}
		defer w.held.release()
		if err := w.run(ctx, ws); err != nil && !errors.Is(err, errStopped) {
			yield(api.LogEntry{}, err)
		}
	}
}

// logWalk goes back through a workspace's versions, holding two at a time.
type logWalk struct {
	*Reader
	address string
	held    reservation
	yield   func(api.LogEntry, error) bool

	// newer is the last version that was read, which waits to be compared with the next.
	newer     *record.Version
	newerSide diff.Side
}

func (w *logWalk) run(ctx context.Context, ws events.Workspace) error {
	for listed, err := range w.catalog.Versions(ctx, ws, "") {
		if err != nil {
			return err
		}
		v := listed.Version
		// The platform's copy of a live version has the same bytes.
		if w.newer != nil && w.newer.SHA256 == v.SHA256 {
			w.newer = &v
			continue
		}
		if err := w.reserve(ctx, v); err != nil {
			return err
		}
		side, err := w.read(ctx, v)
		if reason, ok := unreadable(err); ok {
			err = w.emit(v, api.LogEntry{Skipped: reason})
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

// reserve keeps the newer version in memory unless the server is so busy that it has to wait.
func (w *logWalk) reserve(ctx context.Context, v record.Version) (err error) {
	if w.newer == nil {
		return w.held.await(ctx, v.Size)
	}
	size := w.newer.Size + v.Size
	if w.held.tryResize(size) {
		return nil
	}
	w.newerSide = diff.Side{}
	if err = w.held.await(ctx, size); err == nil {
		w.newerSide, err = w.read(ctx, *w.newer)
	}
	return err
}

func (w *logWalk) read(ctx context.Context, v record.Version) (diff.Side, error) {
	state, err := w.loader.Prepare(ctx, v)
	if err != nil {
		return diff.Side{}, err
	}
	return diff.Within(state, w.address), nil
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
		entry.Changes = append(entry.Changes, change)
	}
	if entry.Changes == nil {
		return nil
	}
	return w.emit(*w.newer, entry)
}

func (w *logWalk) emit(v record.Version, entry api.LogEntry) error {
	entry.ID, entry.Serial, entry.Time, entry.Source, entry.RunID = v.ID, v.Serial, v.Time, status.DescribeSource(v.Source), v.RunID
	if !w.yield(entry, nil) {
		return errStopped
	}
	return nil
}
