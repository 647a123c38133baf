package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

var (
	errNotAllowed = errors.New("it is not among the providers that may run")
	errTried      = errors.New("it is not tried again")
)

// Measure is schemacache's Fits for one state.
type Measure func(ctx context.Context, only schemacache.Pins) ([]schemacache.Fit, error)

// fit measures one provider against r's version or, if that is empty, against all cached versions.
func (m Measure) fit(ctx context.Context, r Release) (schemacache.Fit, error) {
	only := schemacache.Pins{}
	if r.Version != "" {
		only[r.Provider] = r.Version
	}
	fits, err := m(ctx, only)
	if at := slices.IndexFunc(fits, func(fit schemacache.Fit) bool { return fit.Provider == r.Provider }); at >= 0 {
		return fits[at], nil
	}
	return schemacache.Fit{Provider: r.Provider}, err
}

// Outcome says how well the cache fits one of a state's providers, after fetching for it.
type Outcome struct {
	schemacache.Fit
	// Version is the pinned version if that fits, or else the best that a search found.
	Version   string
	Downloads int
	// CutShort is set if a search stopped at maxDownloads. The next search continues from there.
	CutShort bool
}

// FetchFor fetches the schema that best fits one provider of a state, given how well the cache
// fits it already. If that is well enough, a provider that cannot be obtained is only a warning.
func (f *Fetcher) FetchFor(ctx context.Context, current schemacache.Fit, measure Measure) (Outcome, error) {
	wanted := Release{current.Provider, f.Lock.Pins[current.Provider]}
	out, err := f.improve(ctx, wanted, measure, func(schemacache.Fit) bool { return false })
	if IsUnobtainable(err) && current.Unfit == 0 {
		f.Warn(err)
		out.Fit, err = current, nil
	}
	return out, err
}

// IsUnobtainable reports whether a provider is disallowed or unpublished, so that a retry cannot help.
func IsUnobtainable(err error) bool {
	return errors.Is(err, errNotAllowed) || errors.Is(err, registry.ErrNotPublished)
}

// improve fetches the pinned release. If wanted has no version, or that version is unavailable or
// does not fit, improve searches for one that does, unless skipSearch accepts the cache's fit.
func (f *Fetcher) improve(ctx context.Context, wanted Release, measure Measure, skipSearch func(schemacache.Fit) bool) (out Outcome, err error) {
	if err := f.ListCached(ctx); err != nil {
		return out, err
	}
	start := f.downloads
	defer func() { out.Downloads = f.downloads - start }()
	if wanted.Version != "" {
		switch err := f.fetchAllowed(ctx, wanted); {
		case isUnavailable(err):
			// The pin may name a private build, or a withdrawn or very old release. A nearby version may still fit.
		case err != nil:
			return out, err
		default:
			if fit, err := measure.fit(ctx, wanted); err != nil || fit.Unfit == 0 {
				return Outcome{Fit: fit, Version: wanted.Version}, err
			}
		}
	}
	out.Fit, err = measure.fit(ctx, Release{Provider: wanted.Provider})
	if err != nil || isPerfect(out.Fit) || skipSearch(out.Fit) {
		return out, err
	}
	if out.Unqualified && wanted.Version == "" {
		if wanted.Provider, err = f.qualify(ctx, wanted.Provider); err != nil {
			return out, err
		}
	}
	if err := f.checkAllowed(wanted.Provider); err != nil {
		return out, err
	}
	versions, err := f.publishedVersions(ctx, wanted.Provider)
	if err != nil {
		return out, err
	}
	s := search{Fetcher: f, provider: wanted.Provider, measure: measure, downloadLimit: start + cmp.Or(f.maxDownloads, maxDownloads), tried: map[string]verdict{}}
	if err := s.run(ctx, versions); errors.Is(err, errDownloadLimit) {
		out.CutShort = true
	} else if err != nil {
		return out, err
	}
	out.Version = s.best
	out.Fit, err = measure.fit(ctx, Release{Provider: wanted.Provider})
	return out, err
}

// qualify asks the public registry for the namespace of a provider that an old state only names. The
// renderer guesses HashiCorp's, unless the cache has a provider of that name.
func (f *Fetcher) qualify(ctx context.Context, guess string) (string, error) {
	address, err := parseAddress(guess)
	if err != nil || address.Hostname != tfaddr.DefaultProviderRegistryHost || address.Namespace != "hashicorp" || f.qualified[guess] != "" {
		return cmp.Or(f.qualified[guess], guess), nil //nolint:nilerr // checkAllowed reports a bad address.
	}
	found, err := f.Source.Qualify(ctx, address)
	if err != nil && !errors.Is(err, registry.ErrNotPublished) {
		return guess, cmp.Or(f.checkAllowed(guess), fmt.Errorf("%s: %w", guess, err))
	}
	f.qualified[guess] = found.String()
	return found.String(), nil
}

func isPerfect(fit schemacache.Fit) bool { return fit.Unfit == 0 && fit.AddedNulls == 0 }

func (f *Fetcher) checkAllowed(provider string) error {
	if _, err := parseAddress(provider); err != nil {
		return fmt.Errorf("%s: %w", provider, err)
	}
	if f.noConfinement != nil && !DefaultAllow().Covers(provider) {
		return fmt.Errorf("%s: %w unattended, which are only hashicorp/* because %w. If you trust it, run `statemill schemas fetch --missing --allow %[1]s`",
			provider, errNotAllowed, f.noConfinement)
	}
	if !f.Allow.Covers(provider) {
		// A pattern replaces the default, so the advice repeats those that are in force.
		var patterns strings.Builder
		for _, rule := range f.Allow {
			patterns.WriteString(string(rule) + ",")
		}
		return fmt.Errorf("%s: %w. If you trust it, set --%sallow '%s%[1]s'", provider, errNotAllowed, f.FlagPrefix, patterns.String())
	}
	return nil
}

// isUnavailable reports whether a release is unpublished, speaks a protocol that statemill does not, or has failed before.
func isUnavailable(err error) bool {
	return errors.Is(err, registry.ErrNotPublished) || errors.Is(err, provider.ErrProtocol) || errors.Is(err, errTried)
}

// fetchAllowed fetches a release if it is allowed and not cached. It asks only once for one that
// is unpublished or unusable, however many states pin it.
func (f *Fetcher) fetchAllowed(ctx context.Context, r Release) error {
	if f.isCached(r) {
		return nil
	}
	if err := cmp.Or(f.checkAllowed(r.Provider), f.unpublished[r], f.unusable[r]); err != nil {
		return err
	}
	err := f.Fetch(ctx, r)
	if errors.Is(err, registry.ErrNotPublished) {
		f.unpublished[r] = err
	} else if errors.As(err, new(packageError)) {
		f.unusable[r] = fmt.Errorf("%w (%w today)", err, errTried)
	}
	return err
}

// publishedVersions returns a provider's versions, the oldest first. It leaves out pre-releases, unless there is nothing else.
func (f *Fetcher) publishedVersions(ctx context.Context, provider string) ([]string, error) {
	if known := f.published[provider]; known != nil {
		return known, nil
	}
	address, err := parseAddress(provider)
	var listed []string
	if err == nil {
		listed, err = f.Source.Versions(ctx, address)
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
	for _, v := range parsed {
		f.published[provider] = append(f.published[provider], v.String())
	}
	return f.published[provider], nil
}
