package schemafetch

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Server measures its stored versions. It answers 404 for one that was deleted.
type Server interface {
	VersionFits(ctx context.Context, ws events.Workspace, id string, only schemacache.Pins) ([]schemacache.Fit, error)
}

// Result is what FetchMissing did for one Want. Outcome is zero if the want was skipped or failed.
type Result struct {
	Want api.Want
	Outcome
	// Repeated is set if an earlier state of the workspace ended with the same fit.
	Repeated bool
	Err      error
}

// FetchMissing fetches a schema for each want, as the caller takes the results. A provider that is
// disallowed or unpublished is only a warning. A release that fails is not tried for later wants.
func (f *Fetcher) FetchMissing(ctx context.Context, server Server, wants []api.Want) iter.Seq[Result] {
	// States of one workspace with the same fit were probably written by the same provider version,
	// so one search serves them all.
	type searchKey struct {
		workspace    events.Workspace
		provider     string
		unfit, nulls int
	}
	searched, failed := map[searchKey]bool{}, map[Release]bool{}
	fetch := func(w api.Want, release Release) Result {
		measure := func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
			return server.VersionFits(ctx, w.Workspace, w.VersionID, only)
		}
		key := func(fit schemacache.Fit) searchKey {
			return searchKey{w.Workspace, w.Provider, fit.Unfit, fit.AddedNulls}
		}
		out, err := f.improve(ctx, release, measure, func(fit schemacache.Fit) bool { return searched[key(fit)] })
		switch {
		case api.StatusOf(err) == http.StatusNotFound:
			return Result{Want: w}
		case isUnobtainable(err):
			failed[release] = true
			f.Warn(err)
			return Result{Want: w}
		case err != nil:
			failed[release] = true
			return Result{Want: w, Err: err}
		}
		repeated := searched[key(out.Fit)]
		searched[key(out.Fit)] = true
		return Result{Want: w, Outcome: out, Repeated: repeated}
	}
	return func(yield func(Result) bool) {
		// Pinned versions go first, because they need no search and may spare the other states one.
		pinnedFirst := func(a, b api.Want) int { return strings.Compare(b.Version, a.Version) }
		for _, w := range slices.SortedStableFunc(slices.Values(wants), pinnedFirst) {
			if release := (Release{w.Provider, w.Version}); !failed[release] && !yield(fetch(w, release)) {
				return
			}
		}
	}
}
