package status

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// Placed is a version, and whether it is aside. docs/concepts.md defines that, and the line.
type Placed struct {
	catalog.Listed
	Aside bool
}

// Placed yields a workspace's versions newest first, after a Position if one is given.
func (r *Reader) Placed(ctx context.Context, ws events.Workspace, after string) iter.Seq2[Placed, error] {
	return func(yield func(Placed, error) bool) {
		for s, err := range r.stretches(ctx, ws, after) {
			if err != nil {
				yield(Placed{}, err)
				return
			}
			for n := range s.history {
				v, err := s.read(ctx, n)
				aside := false
				if v != nil {
					aside, err = s.isAside(ctx, n)
				}
				if err != nil {
					yield(Placed{}, err)
					return
				}
				if v != nil && !yield(Placed{*v, aside}, nil) {
					return
				}
			}
			if s.live != nil && !yield(Placed{Listed: *s.live}, nil) {
				return
			}
		}
	}
}

// Knowing returns a reader that takes the records of one workspace from a map by Position, if they are in it.
func (r *Reader) Knowing(records map[string]record.Version) *Reader {
	return &Reader{ledger: r.ledger, catalog: r.catalog, known: records, holds: r.holds}
}

func (r *Reader) listed(ctx context.Context, ws events.Workspace, entry catalog.Entry) (*catalog.Listed, error) {
	if v, found := r.known[entry.Position]; found {
		return &catalog.Listed{Version: v, Entry: entry}, nil
	}
	return r.catalog.Listed(ctx, ws, entry)
}

// Line is Placed without the versions that are aside.
func (r *Reader) Line(ctx context.Context, ws events.Workspace, after string) iter.Seq2[catalog.Listed, error] {
	return iters.Map(r.Placed(ctx, ws, after), func(v Placed) (*catalog.Listed, error) {
		if v.Aside {
			return nil, nil
		}
		return &v.Listed, nil
	})
}

// Later yields the versions on the line that came after v, oldest first.
func (r *Reader) Later(ctx context.Context, v record.Version) iter.Seq2[catalog.Listed, error] {
	var newer []catalog.Entry
	for entry, err := range r.catalog.Index(ctx, v.Workspace, "") {
		if err != nil {
			return iters.Of[catalog.Listed](nil, err)
		}
		if entry.Position >= catalog.Position(v) {
			break
		}
		newer = append(newer, entry)
	}
	slices.Reverse(newer)
	return iters.Map(iters.Of(newer, nil), func(entry catalog.Entry) (*catalog.Listed, error) {
		later, err := r.listed(ctx, v.Workspace, entry)
		if later == nil {
			return nil, err
		}
		if aside, err := r.IsAside(ctx, later.Version); aside || err != nil {
			return nil, err
		}
		return later, nil
	})
}

// IsAside places one version.
func (r *Reader) IsAside(ctx context.Context, v record.Version) (bool, error) {
	if v.Live() {
		return false, nil
	}
	position := catalog.Position(v)
	for placed, err := range r.Placed(ctx, v.Workspace, position[:len(position)-1]) {
		if err != nil || placed.Entry.Position >= position {
			return placed.ID == v.ID && placed.Aside, err
		}
	}
	return false, nil
}

// endOfLine returns the current version of a workspace that has a head.
func (r *Reader) endOfLine(ctx context.Context, head record.Version) (*catalog.Listed, error) {
	var newer []catalog.Entry
	for entry, err := range r.catalog.Index(ctx, head.Workspace, "") {
		if err != nil {
			return nil, err
		}
		if entry.Position >= catalog.Position(head) {
			break
		}
		if !entry.Live {
			newer = append(newer, entry)
		}
	}
	s := r.newStretch(head.Workspace, newer, &catalog.Listed{Version: head})
	for n := range newer {
		if aside, err := s.isAside(ctx, n); err != nil {
			return nil, err
		} else if !aside {
			return s.read(ctx, n)
		}
	}
	return s.live, nil
}

// stretches cuts a workspace's index at its live versions, newest first.
func (r *Reader) stretches(ctx context.Context, ws events.Workspace, after string) iter.Seq2[*stretch, error] {
	return func(yield func(*stretch, error) bool) {
		mayFollowLive, err := r.mayFollowLive(ctx, ws)
		if err != nil {
			yield(nil, err)
			return
		}
		var history []catalog.Entry
		for entry, err := range r.catalog.Index(ctx, ws, after) {
			var live *catalog.Listed
			if entry.Live {
				live, err = r.listed(ctx, ws, entry)
			} else if err == nil {
				history = append(history, entry)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if live != nil || !entry.Live && !mayFollowLive(entry.Time) {
				if !yield(r.newStretch(ws, history, live), nil) {
					return
				}
				history = nil
			}
		}
		yield(r.newStretch(ws, history, nil), nil)
	}
}

// mayFollowLive asks the ledger for the oldest live version, which saves looking for one beyond a long backfill.
func (r *Reader) mayFollowLive(ctx context.Context, ws events.Workspace) (func(time.Time) bool, error) {
	for oldest, err := range r.ledger.Entries(ctx, ws, 0) {
		return func(t time.Time) bool { return !t.Before(oldest.Time) }, catalog.UnlessDamage(err)
	}
	return func(time.Time) bool { return false }, nil
}

// stretch is a live version, and the history between it and the next. With no live version, all of it is on the line.
type stretch struct {
	reader    *Reader
	workspace events.Workspace
	live      *catalog.Listed
	// history is newest first. highest[n] is the highest serial from history[n] on.
	history []catalog.Entry
	highest []uint64
	records map[int]*catalog.Listed
}

func (r *Reader) newStretch(ws events.Workspace, history []catalog.Entry, live *catalog.Listed) *stretch {
	s := &stretch{reader: r, workspace: ws, live: live, history: history, highest: make([]uint64, len(history)+1), records: map[int]*catalog.Listed{}}
	for n, entry := range slices.Backward(history) {
		s.highest[n] = max(entry.Serial, s.highest[n+1])
	}
	return s
}

// read returns nil for an entry whose version is being written or deleted.
func (s *stretch) read(ctx context.Context, n int) (v *catalog.Listed, err error) {
	v, known := s.records[n]
	if !known {
		v, err = s.reader.listed(ctx, s.workspace, s.history[n])
		s.records[n] = v
	}
	return v, err
}

// isAside reads few records, since the line has the live version's lineage until the next one. A
// version is on it unless an earlier one of that lineage has reached its serial.
func (s *stretch) isAside(ctx context.Context, n int) (bool, error) {
	serial := s.history[n].Serial
	if s.live == nil || serial <= s.live.Serial {
		return s.live != nil, nil
	}
	if same, err := s.hasLineage(ctx, n); !same {
		return true, err
	}
	for earlier := n + 1; s.highest[earlier] >= serial; earlier++ {
		if s.history[earlier].Serial < serial {
			continue
		}
		if same, err := s.hasLineage(ctx, earlier); same || err != nil {
			return true, err
		}
	}
	return false, nil
}

// hasLineage counts a damaged record as one that has, so that an older version is never current in its place.
func (s *stretch) hasLineage(ctx context.Context, n int) (bool, error) {
	v, err := s.read(ctx, n)
	return v != nil && (v.Lineage == s.live.Lineage || v.Damage != nil || s.live.Damage != nil), err
}
