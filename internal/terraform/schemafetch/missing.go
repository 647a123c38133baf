package schemafetch

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"slices"

	"errors"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Server knows which of its versions lack a schema, and measures them.
type Server interface {
	Store
	Wants(ctx context.Context) iter.Seq2[api.Want, error]
	// VersionFits answers 404 or 422 for a version that is deleted or cannot be read.
	VersionFits(ctx context.Context, ws events.Workspace, id string, only schemacache.Pins) ([]schemacache.Fit, error)
	// EndWant answers 409 if the version has yet to be rendered with what is cached.
	EndWant(ctx context.Context, w api.Want) error
	Fetcher(ctx context.Context) (api.Fetcher, error)
	ReportFetching(ctx context.Context, report api.FetchReport) error
}

// ListWants reads the whole list, because the server changes it as schemas arrive, and puts the most urgent first.
func ListWants(ctx context.Context, server Server) ([]api.Want, error) {
	wants, err := iters.Collect(server.Wants(ctx))
	first := func(a, b bool) int { return cmp.Compare(map[bool]int{true: -1}[a], map[bool]int{true: -1}[b]) }
	slices.SortStableFunc(wants, func(a, b api.Want) int {
		return cmp.Or(
			first(!a.Arrived.IsZero(), !b.Arrived.IsZero()),
			first(a.Fidelity == jsonstate.Partial, b.Fidelity == jsonstate.Partial),
			// A pinned version needs no search, and may spare the other states one.
			first(a.Version != "", b.Version != ""),
			b.Arrived.Compare(a.Arrived))
	})
	return wants, err
}

func releaseOf(w api.Want) Release { return Release{w.Provider, w.Version} }

// Result is what FetchMissing did for one want. Outcome is zero if the want was skipped or failed.
type Result struct {
	Want api.Want
	Outcome
	// Repeated is set if an earlier state of the workspace ended with the same fit.
	Repeated bool
	// Ended is set if the want is no more, because nothing is better than what its version has.
	Ended bool
	Err   error
}

// searchKey is shared by states of one workspace with the same fit. They were probably written by the
// same provider version, so one search serves them all.
type searchKey struct {
	workspace    events.Workspace
	provider     string
	unfit, nulls int
}

// FetchMissing fetches a schema for each want, as the caller takes the results. A release that fails is not tried for later wants.
func (f *Fetcher) FetchMissing(ctx context.Context, server Server, wants iter.Seq[api.Want]) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		searched, failed := map[searchKey]bool{}, map[Release]bool{}
		for w := range wants {
			if failed[releaseOf(w)] {
				continue
			}
			r := f.fetchWanted(ctx, server, w, searched)
			if status := api.StatusOf(r.Err); status == http.StatusNotFound || status == http.StatusUnprocessableEntity {
				r = Result{Want: w}
			}
			failed[releaseOf(w)] = r.Err != nil
			if !yield(r) {
				return
			}
		}
	}
}

func (f *Fetcher) fetchWanted(ctx context.Context, server Server, w api.Want, searched map[searchKey]bool) Result {
	measure := func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error) {
		return server.VersionFits(ctx, w.Workspace, w.VersionID, only)
	}
	key := func(fit schemacache.Fit) searchKey {
		return searchKey{w.Workspace, w.Provider, fit.Unfit, fit.AddedNulls}
	}
	out, err := f.improve(ctx, releaseOf(w), measure, func(fit schemacache.Fit) bool { return searched[key(fit)] })
	if err != nil {
		return Result{Want: w, Err: err}
	}
	r := Result{Want: w, Outcome: out, Repeated: searched[key(out.Fit)]}
	searched[key(out.Fit)] = !out.CutShort
	if api.MayEnd(w.Missing) && !out.CutShort && !isPerfect(out.Fit) && f.failureOf(w.Provider) == nil {
		err := server.EndWant(ctx, w)
		if r.Ended = err == nil; api.StatusOf(err) != http.StatusConflict {
			r.Err = err
		}
	}
	return r
}

// failureOf returns the error of a provider's release that could not be read, and may be the one that a state needs.
func (f *Fetcher) failureOf(address string) (failure error) {
	for r, err := range f.unusable {
		if r.Provider == address && !errors.Is(err, provider.ErrProtocol) && (failure == nil || err.Error() > failure.Error()) {
			failure = err
		}
	}
	return failure
}
