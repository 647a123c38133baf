package render

import (
	"context"
	"path"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/loop"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// snapshot is what the cache held at one moment, by the short name of the provider. It never changes.
type snapshot map[string][]schemacache.Revision

// refreshSnapshot lists the cache, and remembers the result for the renders that start from now on.
func (s *Stage) refreshSnapshot(ctx context.Context) (snapshot, error) {
	revisions, err := s.Schemas.RevisionsWithDeleted(ctx, "")
	if err != nil {
		return nil, err
	}
	now := snapshot{}
	for _, r := range revisions {
		now[path.Base(r.Provider)] = append(now[path.Base(r.Provider)], r)
	}
	s.seen.Store(&now)
	return now, nil
}

// watchSchemas polls, because a CLI can write a schema to the shared store without telling any server.
func (s *Stage) watchSchemas(ctx context.Context) error {
	return loop.Loop{Pause: s.Poll, Log: s.Log, Failure: "cannot queue the versions that new schemas could improve"}.Run(ctx, func(ctx context.Context) error {
		now, err := s.refreshSnapshot(ctx)
		if err != nil {
			return err
		}
		return s.sweep(ctx, now)
	})
}

// wakeFetcher writes a few times a second at most, however many versions want a schema. If a crash loses
// that, the fetcher still looks every few minutes.
func (s *Stage) wakeFetcher(ctx context.Context) error {
	return loop.Loop{Pause: s.Poll / 8, Log: s.Log, Failure: "cannot wake the fetcher of schemas"}.Run(ctx, func(ctx context.Context) error {
		select {
		case <-s.wanted:
			return s.Ledger.Registers.WakeFetcher(ctx)
		case <-ctx.Done():
			return nil
		}
	})
}

// missingCount is what one replica has counted for all of them.
type missingCount struct {
	Schemas int `json:"schemas"`
	// Next is when to count again.
	Next time.Time `json:"next"`
}

// countMissing keeps the gauge of missing schemas. That lists every want, so once a listing is slow, the
// replicas share its result. The slower it is, the longer they wait before the next.
func (s *Stage) countMissing(ctx context.Context) error {
	every, shared := 5*s.Poll, register.New[missingCount](s.Ledger.Registers, "missing")
	return loop.Loop{Pause: every, Log: s.Log, Failure: "cannot count the missing schemas"}.Run(ctx, func(ctx context.Context) error {
		start := time.Now()
		count, revision, err := shared.Get(ctx)
		if err == nil && start.After(count.Next) {
			var missing []api.MissingSchema
			missing, err = s.Catalog.MissingSchemas(ctx, pattern.Set{"*"})
			count = missingCount{len(missing), start.Add(min(50*time.Since(start), 5*time.Minute))}
			if err == nil && count.Next.Sub(start) > every {
				_, _ = shared.Set(ctx, count, revision) // If this fails, another replica counts too.
			}
		}
		if err == nil {
			s.missing.Set(float64(count.Schemas))
		}
		return err
	})
}

// requeueIfSchemasChanged queues a version again if its schemas changed after before was taken. The
// sweep for that change may have come too early to see this render's wants, or have led to a
// better result that this one has just overwritten. Only a render that wants a schema pays for a listing.
func (s *Stage) requeueIfSchemasChanged(ctx context.Context, v record.Version, report *jsonstate.Report, before snapshot) error {
	for _, p := range report.Providers {
		name := path.Base(p.Provider)
		now := (*s.seen.Load())[name]
		if slices.ContainsFunc(report.Missing, func(m jsonstate.Missing) bool { return m.Provider == p.Provider }) {
			var err error
			if now, err = s.Schemas.RevisionsWithDeleted(ctx, name); err != nil {
				return err
			}
		}
		if slices.Equal(now, before[name]) {
			continue
		}
		// Otherwise the next render would start from the same snapshot, and be queued again in its turn.
		if _, err := s.refreshSnapshot(ctx); err != nil {
			return err
		}
		return s.Ledger.Queues.Enqueue(ctx, queue.For(v), v)
	}
	return nil
}
