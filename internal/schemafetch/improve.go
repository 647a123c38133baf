package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/statemill/statemill/internal/schemafetch/provider"
	"github.com/statemill/statemill/internal/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

// ErrNotAllowed is matched when a state asks for a provider that Allow does not cover.
var ErrNotAllowed = errors.New("--allow does not cover it")

// Measure is schemacache's Fits for one state.
type Measure func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error)

// fit measures one provider against one version, or against all that are cached for "".
func (m Measure) fit(ctx context.Context, r Release) (schemacache.Fit, error) {
	only := schemacache.Pins{}
	if r.Version != "" {
		only[r.Provider] = r.Version
	}
	fits, err := m(ctx, only)
	if at := slices.IndexFunc(fits, func(f schemacache.Fit) bool { return f.Provider == r.Provider }); at >= 0 {
		return fits[at], nil
	}
	return schemacache.Fit{Provider: r.Provider}, err
}

// Outcome is how well the cache serves one of a state's providers, after Improve.
type Outcome struct {
	schemacache.Fit
	// Version is the one that fits best, if Improve had to look for one.
	Version   string
	Downloads int
	// CutShort is set if a search stopped at MaxDownloads. Another goes on from there.
	CutShort bool
}

// Improve gets a state the pinned release, or else searches for one that fits. With no pin,
// wanted.Version is empty. It asks worthSearching first, with how well the cache does already.
func (a *Acquirer) Improve(ctx context.Context, wanted Release, measure Measure, worthSearching func(schemacache.Fit) bool) (out Outcome, err error) {
	start := a.downloads
	defer func() { out.Downloads = a.downloads - start }()
	if wanted.Version != "" {
		switch err := a.fetchAllowed(ctx, wanted); {
		case errors.Is(err, registry.ErrNotPublished), errors.Is(err, provider.ErrProtocol):
			// A neighbour of a private build, or of a withdrawn or ancient release, may still fit.
		case err != nil:
			return out, err
		default:
			if fit, err := measure.fit(ctx, wanted); err != nil || fit.Unfit == 0 {
				return Outcome{Fit: fit, Version: wanted.Version}, err
			}
		}
	}
	if out.Fit, err = measure.fit(ctx, Release{Provider: wanted.Provider}); err != nil || perfect(out.Fit) || !worthSearching(out.Fit) {
		return out, err
	}
	if err := a.permit(wanted.Provider); err != nil {
		return out, err
	}
	versions, err := a.Published(ctx, wanted.Provider)
	if err != nil {
		return out, err
	}
	if err := a.ListCached(ctx); err != nil {
		return out, err
	}
	s := search{Acquirer: a, provider: wanted.Provider, measure: measure, last: start + MaxDownloads, tried: map[string]verdict{}}
	if err = s.run(ctx, versions); errors.Is(err, errBudget) {
		out.CutShort = true
	} else if err != nil {
		return out, err
	}
	out.Version = s.best
	out.Fit, err = measure.fit(ctx, Release{Provider: wanted.Provider})
	return out, err
}

func perfect(f schemacache.Fit) bool { return f.Unfit == 0 && f.AddedNulls == 0 }

func (a *Acquirer) permit(provider string) error {
	if _, err := parseAddress(provider); err != nil {
		return fmt.Errorf("%s: %w", provider, err)
	}
	if !a.Allow.Covers(provider) {
		return fmt.Errorf("%s: %w, so it was not run. If you trust it, add --allow %s", provider, ErrNotAllowed, provider)
	}
	return nil
}

// fetchAllowed asks only once for a release that is not published, however many states pin it.
func (a *Acquirer) fetchAllowed(ctx context.Context, r Release) error {
	if _, cached, err := a.Cached(ctx, r); err != nil || cached {
		return err
	}
	if err := cmp.Or(a.permit(r.Provider), a.unpublished[r]); err != nil {
		return err
	}
	err := a.Fetch(ctx, r)
	if errors.Is(err, registry.ErrNotPublished) || errors.Is(err, provider.ErrProtocol) {
		if a.unpublished == nil {
			a.unpublished = map[Release]error{}
		}
		a.unpublished[r] = err
	}
	return err
}

// Published returns a provider's versions, the oldest first. It leaves out pre-releases, unless there is nothing else.
func (a *Acquirer) Published(ctx context.Context, provider string) ([]string, error) {
	if known := a.published[provider]; known != nil {
		return known, nil
	}
	address, err := parseAddress(provider)
	var listed []string
	if err == nil {
		listed, err = a.Source.Versions(ctx, address)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", provider, err)
	}
	var parsed []*version.Version
	for _, text := range listed {
		if v, err := version.NewSemver(text); err == nil {
			parsed = append(parsed, v)
		}
	}
	if stable := slices.DeleteFunc(slices.Clone(parsed), func(v *version.Version) bool { return v.Prerelease() != "" }); len(stable) > 0 {
		parsed = stable
	}
	if len(parsed) == 0 {
		return nil, fmt.Errorf("%s: %w in any version that runs on %s", provider, registry.ErrNotPublished, registry.Platform)
	}
	slices.SortFunc(parsed, (*version.Version).Compare)
	versions := make([]string, len(parsed))
	for i, v := range parsed {
		versions[i] = v.String()
	}
	if a.published == nil {
		a.published = map[string][]string{}
	}
	a.published[provider] = versions
	return versions, nil
}
