package status

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/iters"
)

const (
	fetcherSilence = 3 * api.FetchReportInterval
	fetcherOff     = "nothing fetches schemas. Start `statemill serve` without --no-schema-fetch, or run `statemill schemas fetch --missing`"
)

// Wants describes the versions in scope that lack a schema, after a Position if one is given.
func (r *Reporter) Wants(ctx context.Context, scope pattern.Set, after string) iter.Seq2[api.Want, error] {
	return iters.Map(r.catalog.Wants(ctx, "", after), func(w api.Want) (*api.Want, error) {
		if !scope.Match(w.Workspace) {
			return nil, nil
		}
		if v, err := r.catalog.VersionOfWant(ctx, w); v == nil {
			return nil, err
		}
		return &w, nil
	})
}

// MissingSchemas is the catalog's, with how the fetching of each stands. It leaves that out if NATS does not answer.
func (r *Reporter) MissingSchemas(ctx context.Context, scope pattern.Set) ([]api.MissingSchema, error) {
	missing, err := r.catalog.MissingSchemas(ctx, scope)
	if len(missing) == 0 || !r.Connected() {
		return missing, err
	}
	if fetcher, unread := r.ledger.Registers.Fetcher(ctx); unread == nil {
		for n := range missing {
			missing[n].Fetch, missing[n].Message = fetchState(fetcher, missing[n].Release)
		}
	}
	return missing, nil
}

func fetchState(f api.Fetcher, wanted api.Release) (_ api.FetchState, message string) {
	at := slices.IndexFunc(f.Report.Problems, func(p api.FetchProblem) bool { return p.Release == wanted })
	switch now := f.Report.Fetching; {
	case time.Since(f.Reported) > fetcherSilence:
		return api.FetchOff, fetcherOff
	case now == wanted, now.Provider == wanted.Provider && wanted.Version == "":
		return api.FetchRunning, ""
	// That nothing fits one version says nothing of another, which the fetcher may not have seen yet.
	case at < 0, f.Report.Problems[at].State == api.FetchNoFit && f.Report.Done != f.Wanted:
		return api.FetchQueued, ""
	default:
		return f.Report.Problems[at].State, f.Report.Problems[at].Message
	}
}
