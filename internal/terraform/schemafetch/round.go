package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// renderTime is how long a server is given to render a version again, once a schema that it wants is cached.
const renderTime = 10 * time.Second

// attempt is what came of a want that is still there. It holds until a time or, for one with a problem,
// until the provider has other releases.
type attempt struct {
	until    time.Time
	releases []string
	problem  api.FetchProblem
}

// round is one pass over all that a server wants. It downloads at most one release of each provider for the wants.
type round struct {
	*follower
	// problems has a zero value for a release that was reached and has none.
	problems map[Release]api.FetchProblem
	// later has the providers whose other wants are left to the next round.
	later      map[string]bool
	unfinished bool
}

func (r *round) run(ctx context.Context, pinned []api.Release) error {
	wants, err := ListWants(ctx, r.server)
	if err := cmp.Or(err, r.ListCached(ctx)); err != nil {
		return err
	}
	earlier := r.tried
	r.tried = map[string]attempt{}
	for _, w := range wants {
		if a, found := earlier[w.Position]; found {
			r.tried[w.Position] = a
		} else if !w.Arrived.IsZero() {
			delete(r.published, w.Provider) // An apply may have used a release that has just come out.
		}
	}
	due := func(yield func(api.Want) bool) {
		for _, w := range wants {
			if r.isDue(ctx, w) && !yield(w) {
				return
			}
		}
	}
	began := time.Now()
	for result := range r.FetchMissing(ctx, r.server, due) {
		// A long round gives way to a newer want, which may be more urgent.
		if r.note(ctx, result); ctx.Err() != nil || (result.Downloads > 0 || time.Since(began) > renderTime) && r.wokenAgain(ctx) {
			r.unfinished = true
			return nil
		}
	}
	// What no version wants yet comes last, and one download at a time.
	for _, release := range pinned {
		if !r.unfinished {
			r.fetchUnwanted(ctx, Release(release))
		}
	}
	if !r.unfinished && time.Since(r.report.Refreshed) >= refreshInterval {
		r.refresh(ctx)
	}
	return nil
}

func (r *round) wokenAgain(ctx context.Context) bool {
	state, err := r.server.Fetcher(ctx)
	return err != nil || state.Wanted != r.seen
}

// isWaiting reports whether a release, or its host, has failed too recently to be tried.
func (r *round) isWaiting(release Release) bool {
	b := r.backoffs.find(release)
	if b == nil || r.isCached(release) {
		return false
	}
	r.setProblem(release, b.state, b.message)
	r.comeBackAt(b.until)
	return true
}

func (r *round) comeBackAt(t time.Time) {
	if t.Before(r.next) {
		r.next = t
	}
}

func (r *round) setProblem(release Release, state api.FetchState, message string) api.FetchProblem {
	r.problems[release] = api.FetchProblem{Release: api.Release(release), State: state, Message: fmt.Sprintf("%.600s", message)}
	return r.problems[release]
}

func (r *round) isDue(ctx context.Context, w api.Want) bool {
	release, a := releaseOf(w), r.tried[w.Position]
	if r.isWaiting(release) {
		return false
	}
	if time.Now().Before(a.until) {
		r.comeBackAt(a.until)
		return false
	}
	if a.releases != nil {
		if releases, err := r.publishedVersions(ctx, w.Provider); err == nil && slices.Equal(releases, a.releases) {
			r.problems[release] = a.problem
			return false
		}
	}
	r.unfinished = r.unfinished || r.later[w.Provider]
	return !r.later[w.Provider]
}

// note decides when a want is next looked at, and what is said of it until then.
func (r *round) note(ctx context.Context, result Result) {
	w, release := result.Want, releaseOf(result.Want)
	if r.noteFailure(ctx, release, result.Err) {
		return
	}
	pinIsMissing := w.Version != "" && !r.isCached(release)
	switch failure := r.failureOf(w.Provider); {
	case result.CutShort:
		r.later[w.Provider], r.unfinished = true, true
	case result.Ended:
	case result.Instances == 0: // The version is deleted or damaged.
		r.tried[w.Position] = attempt{until: time.Now().Add(relistInterval)}
	case result.Unfit == 0 && (w.Fidelity == jsonstate.Partial || !pinIsMissing && (failure == nil || isPerfect(result.Fit))):
		// The server is about to render all the provider's wants again, so measuring the others now would be wasted.
		r.tried[w.Position], r.later[w.Provider] = attempt{until: time.Now().Add(renderTime)}, true
		r.comeBackAt(r.tried[w.Position].until)
	case pinIsMissing:
		r.giveUp(ctx, w, cmp.Or(r.unusable[release], r.unpublished[release]))
	default:
		r.giveUp(ctx, w, cmp.Or(failure, errNoFit))
	}
}

// giveUp leaves a want alone until its provider has other releases, or a day has passed.
func (r *round) giveUp(ctx context.Context, w api.Want, cause error) {
	state, message := r.explain(cause)
	releases, _ := r.publishedVersions(ctx, w.Provider) // If that fails, the want is tried in the next round.
	r.tried[w.Position] = attempt{releases: releases, problem: r.setProblem(releaseOf(w), state, message)}
}

// noteFailure backs off from a release if there is an error, and reports whether there is.
func (r *round) noteFailure(ctx context.Context, release Release, err error) bool {
	switch {
	case err == nil:
		delete(r.backoffs, release)
		if _, found := r.problems[release]; !found {
			r.problems[release] = api.FetchProblem{}
		}
	case ctx.Err() == nil:
		state, message := r.explain(err)
		if r.backoffs.add(release, state, message, errors.As(err, new(packageError)) || errors.Is(err, errTried)) {
			r.log.Warn("cannot fetch a schema", zap.String("provider", release.Provider), zap.String("reason", message))
		}
		r.isWaiting(release)
	}
	return err != nil
}

// fetchUnwanted fetches a release that no version has asked for, or the newest if it has no version. It
// reports whether it is worth trying again.
func (r *round) fetchUnwanted(ctx context.Context, release Release) (again bool) {
	if r.isCached(release) || r.checkAllowed(release.Provider) != nil {
		return false
	}
	if b := r.backoffs.find(release); b != nil {
		r.comeBackAt(b.until)
		return b.state == api.FetchUnreachable
	}
	before, exact := r.downloads, release
	var err error
	if release.Version == "" {
		var releases []string
		if releases, err = r.publishedVersions(ctx, release.Provider); err == nil {
			exact.Version = releases[len(releases)-1]
		}
	}
	if err == nil {
		err = r.fetchAllowed(ctx, exact)
	}
	r.unfinished = r.downloads > before
	// Only a host's failure, or a pin's, is a reason to back off. An unpinned want may still be met by an older release.
	if state, _ := r.explain(err); release.Version != "" || state == api.FetchUnreachable {
		r.noteFailure(ctx, release, err)
		return state == api.FetchUnreachable
	}
	return false
}

// refresh fetches the newest release of each cached provider. When that is done, it lets what has failed be tried once more.
func (r *round) refresh(ctx context.Context) {
	providers, again := map[string]bool{}, false
	for release := range r.cached {
		providers[release.Provider] = true
	}
	for _, address := range slices.Sorted(maps.Keys(providers)) {
		if again = r.fetchUnwanted(ctx, Release{Provider: address}) || again; r.unfinished {
			return
		}
	}
	if again || ctx.Err() != nil {
		return
	}
	if !r.report.Refreshed.IsZero() {
		maps.DeleteFunc(r.unusable, func(_ Release, err error) bool { return !errors.Is(err, provider.ErrProtocol) })
		clear(r.tried)
	}
	r.update(func(report *api.FetchReport) { report.Refreshed = time.Now().UTC() })
}
