package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/pkg/schemacache"
)

// maxDownloads limits one search. Bisecting 500 versions takes 10.
const maxDownloads = 16

var errDownloadLimit = errors.New("the search has used up its downloads")

// verdict says whether the version that wrote the state is older or newer than one that was tried.
type verdict int

const (
	older verdict = iota
	newer
	// unavailable means that the version could not be tried.
	unavailable
)

// search looks for the published version that fits a state best.
//
// Every version that it tries is cached, and cached versions are tried first. So the same search
// downloads nothing the second time, and one that was cut short goes on from where it stopped.
type search struct {
	*Fetcher
	provider string
	measure  Measure
	// downloadLimit is the value of Fetcher.downloads at which to stop.
	downloadLimit int

	tried   map[string]verdict
	best    string
	bestFit schemacache.Fit
}

func (s *search) foundFit() bool     { return s.best != "" && s.bestFit.Unfit == 0 }
func (s *search) foundPerfect() bool { return s.best != "" && isPerfect(s.bestFit) }

// run searches versions, which must be sorted with the oldest first.
func (s *search) run(ctx context.Context, versions []string) error {
	if err := s.bisect(ctx, versions, true); err != nil || s.foundFit() {
		return err
	}
	// If several versions wrote the state, none fits it alone, but the cached ones may fit it together.
	if together, err := s.measure.fit(ctx, Release{Provider: s.provider}); err != nil || together.Unfit == 0 {
		return err
	}
	// An attribute that a release removed looks like one that a later release adds, and misleads the
	// bisection. Providers remove attributes at the start of a major version, so each is searched separately.
	for _, major := range slices.Backward(series(versions, 1)) {
		if err := s.bisectIfBetween(ctx, major); err != nil || s.foundFit() {
			return err
		}
	}
	if minors := series(versions, 2); len(minors) <= maxDownloads {
		for _, minor := range slices.Backward(minors) {
			if _, err := s.try(ctx, minor[len(minor)-1]); err != nil || s.foundFit() {
				return err
			}
		}
	}
	return nil
}

// series groups sorted versions by their leading numbers: 1 for major versions, and 2 for minor ones.
func series(versions []string, numbers int) (all [][]string) {
	prefix := func(version string) []string { return strings.SplitN(version, ".", 3)[:numbers] }
	for start, end := 0, 1; start < len(versions); end++ {
		if end == len(versions) || !slices.Equal(prefix(versions[start]), prefix(versions[end])) {
			all, start = append(all, versions[start:end]), end
		}
	}
	return all
}

// bisectIfBetween bisects versions only if the state looks newer than the first and older than the last.
func (s *search) bisectIfBetween(ctx context.Context, versions []string) error {
	if v, err := s.try(ctx, versions[len(versions)-1]); err != nil || v == newer || s.foundPerfect() {
		return err
	}
	if v, err := s.try(ctx, versions[0]); err != nil || v == older {
		return err
	}
	return s.bisect(ctx, versions, false)
}

// bisect prefers cached versions. With newestFirst its first download is the newest version, because most states are recent.
func (s *search) bisect(ctx context.Context, versions []string, newestFirst bool) error {
	for len(versions) > 0 && !s.foundPerfect() {
		at := s.nearestCached(versions)
		switch {
		case at >= 0:
		case newestFirst:
			at = len(versions) - 1
		default:
			at = len(versions) / 2
		}
		v, err := s.try(ctx, versions[at])
		if err != nil {
			return err
		}
		switch v {
		case older:
			versions, newestFirst = versions[:at], false
		case newer:
			versions = versions[at+1:]
		case unavailable:
			versions = slices.Concat(versions[:at], versions[at+1:])
		}
	}
	return nil
}

// nearestCached returns the position of the cached version that is nearest the middle, or -1.
func (s *search) nearestCached(versions []string) int {
	distance := func(i int) int { return max(i-len(versions)/2, len(versions)/2-i) }
	nearest := -1
	for i, version := range versions {
		if s.isCached(Release{s.provider, version}) && (nearest < 0 || distance(i) < distance(nearest)) {
			nearest = i
		}
	}
	return nearest
}

// try fetches and measures a version, and records it if it is the best so far.
func (s *search) try(ctx context.Context, version string) (v verdict, err error) {
	if v, tried := s.tried[version]; tried {
		return v, nil
	}
	defer func() { s.tried[version] = v }()
	r := Release{s.provider, version}
	if !s.isCached(r) && s.unusable[r] == nil && s.downloads >= s.downloadLimit {
		return v, errDownloadLimit
	}
	switch err := s.fetchAllowed(ctx, r); {
	case errors.Is(err, provider.ErrProtocol):
		return newer, nil
	case isUnavailable(err):
		return unavailable, nil
	case err != nil:
		return v, err
	}
	fit, err := s.measure.fit(ctx, r)
	if s.best == "" || cmp.Or(fit.Unfit-s.bestFit.Unfit, fit.AddedNulls-s.bestFit.AddedNulls) < 0 {
		s.best, s.bestFit = version, fit
	}
	if fit.Lean > 0 {
		return newer, err
	}
	return older, err
}
