package schemafetch

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// ErrStateDeleted is returned by a Want's Measure if its state has been deleted.
var ErrStateDeleted = errors.New("the state version was deleted")

// Want is a stored state version that lacks a schema. Without a pin, Release has no version.
type Want struct {
	Release   Release
	Workspace events.Workspace
	VersionID string
	Measure   Measure
}

// Server knows which of its versions lack a schema, and measures them.
type Server interface {
	Wants(ctx context.Context) iter.Seq2[api.Want, error]
	VersionFits(ctx context.Context, ws events.Workspace, id string, only schemacache.Pins) ([]schemacache.Fit, error)
}

// ListWants reads the whole list, because the server changes it as schemas arrive.
func ListWants(ctx context.Context, server Server) ([]Want, error) {
	return iters.Collect(iters.Map(server.Wants(ctx), func(w api.Want) (*Want, error) {
		measure := func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
			fits, err := server.VersionFits(ctx, w.Workspace, w.VersionID, only)
			if api.StatusOf(err) == http.StatusNotFound {
				return nil, ErrStateDeleted
			}
			return fits, err
		}
		return &Want{Release{w.Provider, w.Version}, w.Workspace, w.VersionID, measure}, nil
	}))
}

// Result is what FetchMissing did for one Want. Outcome is zero if the want was skipped or failed.
type Result struct {
	Want
	Outcome
	// Repeated is set if an earlier state of the workspace ended with the same fit.
	Repeated bool
	Err      error
}

// FetchMissing fetches a schema for each want, as the caller takes the results. A provider that is
// disallowed or unpublished is only a warning. A release that fails is not tried for later wants.
func (f *Fetcher) FetchMissing(ctx context.Context, wants []Want) iter.Seq[Result] {
	// States of one workspace with the same fit were probably written by the same provider version,
	// so one search serves them all.
	type searchKey struct {
		workspace    events.Workspace
		provider     string
		unfit, nulls int
	}
	searched, failed := map[searchKey]bool{}, map[Release]bool{}
	fetch := func(w Want) Result {
		key := func(fit schemacache.Fit) searchKey {
			return searchKey{w.Workspace, w.Release.Provider, fit.Unfit, fit.AddedNulls}
		}
		out, err := f.improve(ctx, w.Release, w.Measure, func(fit schemacache.Fit) bool { return searched[key(fit)] })
		switch {
		case errors.Is(err, ErrStateDeleted):
			return Result{Want: w}
		case isUnobtainable(err):
			failed[w.Release] = true
			f.Warn(err)
			return Result{Want: w}
		case err != nil:
			failed[w.Release] = true
			return Result{Want: w, Err: err}
		}
		repeated := searched[key(out.Fit)]
		searched[key(out.Fit)] = true
		return Result{Want: w, Outcome: out, Repeated: repeated}
	}
	return func(yield func(Result) bool) {
		// Pinned versions go first, because they need no search and may spare the other states one.
		pinnedFirst := func(a, b Want) int { return strings.Compare(b.Release.Version, a.Release.Version) }
		for _, w := range slices.SortedStableFunc(slices.Values(wants), pinnedFirst) {
			if !failed[w.Release] && !yield(fetch(w)) {
				return
			}
		}
	}
}
