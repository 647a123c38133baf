package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/schemafetch/provider"
	"github.com/statemill/statemill/internal/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

// MaxDownloads bounds one search. Halving 500 versions takes 10.
const MaxDownloads = 16

var errBudget = errors.New("the search has used up its downloads")

// verdict is what trying a version says about the one that wrote the state.
type verdict int

const (
	older verdict = iota
	newer
	// unavailable versions say nothing.
	unavailable
)

// search looks for the published version that fits a state best.
//
// Every version that it tries is cached, and cached versions are tried first. So the same search
// downloads nothing the second time, which is what makes a hopeless one harmless in a cron job.
type search struct {
	*Acquirer
	provider string
	measure  Measure
	// last is the count of downloads at which to stop.
	last int

	tried   map[string]verdict
	best    string
	bestFit schemacache.Fit
}

func (s *search) fits() bool { return s.best != "" && s.bestFit.Unfit == 0 }
func (s *search) done() bool { return s.best != "" && perfect(s.bestFit) }

// run takes versions with the oldest first.
func (s *search) run(ctx context.Context, versions []string) error {
	if err := s.halve(ctx, versions, true); err != nil || s.fits() {
		return err
	}
	// No one version fits a state that several have written, but together they may.
	if together, err := s.measure.fit(ctx, Release{Provider: s.provider}); err != nil || together.Unfit == 0 {
		return err
	}
	// Something that a release removed looks like something that a later one will add, and sends
	// the halving the wrong way. Removals belong at the start of a major version, so each is searched alone.
	for _, major := range slices.Backward(series(versions, 1)) {
		if err := s.within(ctx, major); err != nil || s.fits() {
			return err
		}
	}
	if minors := series(versions, 2); len(minors) <= MaxDownloads {
		for _, minor := range slices.Backward(minors) {
			if _, err := s.try(ctx, minor[len(minor)-1]); err != nil || s.fits() {
				return err
			}
		}
	}
	return nil
}

// series splits versions where their first numbers change.
func series(versions []string, numbers int) (all [][]string) {
	prefix := func(version string) []string { return strings.SplitN(version, ".", 3)[:numbers] }
	for start, end := 0, 1; start < len(versions); end++ {
		if end == len(versions) || !slices.Equal(prefix(versions[start]), prefix(versions[end])) {
			all, start = append(all, versions[start:end]), end
		}
	}
	return all
}

// within halves a run of versions only if its two ends both point into it.
func (s *search) within(ctx context.Context, versions []string) error {
	if v, err := s.try(ctx, versions[len(versions)-1]); err != nil || v == newer || s.done() {
		return err
	}
	if v, err := s.try(ctx, versions[0]); err != nil || v == older {
		return err
	}
	return s.halve(ctx, versions, false)
}

// halve can start with the newest version, because most states are recent.
func (s *search) halve(ctx context.Context, versions []string, newestFirst bool) error {
	for len(versions) > 0 && !s.done() {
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
		if _, cached := s.cached[Release{s.provider, version}]; cached && (nearest < 0 || distance(i) < distance(nearest)) {
			nearest = i
		}
	}
	return nearest
}

func (s *search) try(ctx context.Context, version string) (v verdict, err error) {
	if v, tried := s.tried[version]; tried {
		return v, nil
	}
	defer func() { s.tried[version] = v }()
	r := Release{s.provider, version}
	if _, cached := s.cached[r]; !cached && s.downloads >= s.last {
		return v, errBudget
	}
	switch err := s.fetchAllowed(ctx, r); {
	case errors.Is(err, registry.ErrNotPublished):
		return unavailable, nil
	case errors.Is(err, provider.ErrProtocol):
		return newer, nil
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
