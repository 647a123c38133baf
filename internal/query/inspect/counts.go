package inspect

import (
	"context"
	"iter"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/internal/query/status"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Count says how much differs from one version, which may be nil, to another. If either cannot be
// read, it returns the reason in place of the counts.
func (r *Reader) Count(ctx context.Context, from *record.Version, to record.Version) (_ *api.Counts, unknown string, _ error) {
	size := to.Size
	if from != nil {
		size += from.Size
	}
	held := r.loader.NewReservation()
	if err := held.Acquire(ctx, size); err != nil {
		return nil, "", err
	}
	defer held.Release()
	var sides [2]diff.Side
	for n, v := range []*record.Version{from, &to} {
		if v == nil {
			continue
		}
		skipped, err := r.withState(ctx, *v, func(state *jsonstate.State) { sides[n] = diff.All(state) })
		if err != nil || skipped != "" {
			return nil, v.ID + ": " + skipped, err
		}
	}
	_, tally, err := diff.Page(ctx, sides[0], sides[1], 0, 0)
	if err != nil {
		return nil, "", err
	}
	return new(tally.Counts()), "", nil
}

// step is a version and, if it is on the line, the one before it there.
type step struct {
	status.Placed
	before *catalog.Listed
}

// steps yields a workspace's versions newest first.
func (r *Reader) steps(ctx context.Context, ws events.Workspace) iter.Seq2[step, error] {
	return func(yield func(step, error) bool) {
		// Only the first of these can be on the line. It waits for the next that is.
		var waiting []step
		flush := func() bool {
			for _, s := range waiting {
				if !yield(s, nil) {
					return false
				}
			}
			waiting = nil
			return true
		}
		for v, err := range r.status.Placed(ctx, ws, "") {
			if err != nil {
				yield(step{}, err)
				return
			}
			if !v.Aside && len(waiting) > 0 {
				waiting[0].before = &v.Listed
				if !flush() {
					return
				}
			}
			waiting = append(waiting, step{Placed: v})
		}
		flush()
	}
}

// Summary yields an entry for every version of a workspace, newest first. It holds none of the memory budget while it yields.
// It does not read the versions for which known, by ID, has the counts.
func (r *Reader) Summary(ctx context.Context, ws events.Workspace, known map[string]api.LogEntry) iter.Seq2[api.LogEntry, error] {
	const width = 4
	return parallel.FlatMap(ctx, width, r.steps(ctx, ws), func(ctx context.Context, s step) (_ []api.LogEntry, err error) {
		entry := Describe(s.Version, api.LogEntry{Aside: s.Aside})
		switch counted := known[s.ID]; {
		case s.Aside:
		case s.Damage != nil:
			entry.Skipped = catalog.DescribeDamage(s.Damage)
		case counted.Counts != nil && (s.before == nil && counted.From == "" || s.before != nil && counted.From == s.before.ID):
			entry.From, entry.Counts = counted.From, counted.Counts
		case s.before == nil:
			entry.Counts, entry.Skipped, err = r.Count(ctx, nil, s.Version)
		case s.before.Damage != nil:
			entry.From, entry.Skipped = s.before.ID, catalog.DescribeDamage(s.before.Damage)
		default:
			entry.From = s.before.ID
			entry.Counts, entry.Skipped, err = r.Count(ctx, &s.before.Version, s.Version)
		}
		return []api.LogEntry{entry}, err
	})
}

// Describe adds to an entry what a version's record says.
func Describe(v record.Version, entry api.LogEntry) api.LogEntry {
	entry.ID, entry.Serial, entry.Time, entry.Source, entry.RunID = v.ID, v.Serial, v.Time, status.DescribeSource(v.Source), v.RunID
	entry.Author, entry.Labels = status.DescribeAuthor(v.Author), v.Labels
	return entry
}
