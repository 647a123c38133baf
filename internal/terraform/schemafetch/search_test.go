//go:build unix

package schemafetch

import (
	"errors"
	"fmt"
	"testing"
)

// fetchFor runs FetchFor on a state with these instances.
func (x *fixture) fetchFor(f *Fetcher, instances ...string) (Outcome, error) {
	measure := x.measure(instances...)
	current, err := measure.fit(x.t.Context(), Release{Provider: thing})
	must(x.t, err)
	return f.FetchFor(x.t.Context(), current, measure)
}

// publishGrowing publishes 1.0.0 to 1.7.0, each of which adds an attribute.
func (x *fixture) publishGrowing() {
	const attributes = "a b c d e f g h"
	for minor := range 8 {
		x.publish(fmt.Sprintf("1.%d.0", minor), attributes[:2*minor+1])
	}
}

func TestFetchForFindsTheVersionThatWroteAState(t *testing.T) {
	for name, c := range map[string]struct {
		change      func(*fixture)
		pin, state  string
		wantVersion string
		wantLocated []string
	}{
		"the newest is tried first": {state: "a b c d e f g h", wantVersion: "1.7.0", wantLocated: []string{"1.7.0"}},
		"bisection":                 {state: "a b c", wantVersion: "1.2.0", wantLocated: []string{"1.7.0", "1.3.0", "1.1.0", "1.2.0"}},
		"a pin that fits":           {pin: "1.5.0", state: "a b c", wantVersion: "1.5.0", wantLocated: []string{"1.5.0"}},
		"a pin that does not fit":   {pin: "1.5.0", state: "a b c d e f g h", wantVersion: "1.7.0", wantLocated: []string{"1.5.0", "1.7.0"}},
		"an unpublished pin":        {pin: "9.0.0", state: "a b c d e f g h", wantVersion: "1.7.0", wantLocated: []string{"9.0.0", "1.7.0"}},
		"a withdrawn version": {
			change: func(x *fixture) { x.put("1.7.0", nil) },
			state:  "a b c d e f g", wantVersion: "1.6.0", wantLocated: []string{"1.7.0", "1.6.0"},
		},
		"an old protocol rules out older versions": {
			change: func(x *fixture) {
				x.put("1.3.0", zipOf(x.t, executableName, "#!/bin/sh\necho '1|4|unix|socket|grpc'\n"))
			},
			state: "a b c d e f", wantVersion: "1.5.0", wantLocated: []string{"1.7.0", "1.3.0", "1.5.0"},
		},
		"a major version removed an attribute": {
			change: func(x *fixture) { x.publish("2.0.0", "a") },
			state:  "a b c d e f g h", wantVersion: "1.7.0", wantLocated: []string{"2.0.0", "1.7.0"},
		},
		"a minor version removed an attribute": {
			change: func(x *fixture) { x.publish("1.8.0", "a") },
			state:  "a b c d e f g h", wantVersion: "1.7.0", wantLocated: []string{"1.8.0", "1.7.0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := newFixture(t)
			x.publishGrowing()
			if c.change != nil {
				c.change(x)
			}
			f := x.fetcher()
			f.Lock = lockOf(c.pin)
			out, err := x.fetchFor(f, c.state)
			if err != nil || out.Version != c.wantVersion || out.Unfit != 0 {
				t.Errorf("got %+v, %v, want %s", out, err, c.wantVersion)
			}
			x.expectLocated(c.wantLocated...)
		})
	}
}

func TestASearchStopsAtItsLimitAndTheNextContinues(t *testing.T) {
	x := newFixture(t)
	for major := range maxDownloads + 2 {
		x.publish(fmt.Sprint(major, ".0.0"), "a")
	}
	for i, want := range []int{maxDownloads, 2, 0} {
		out, err := x.fetchFor(x.fetcher(), "a unknown")
		if err != nil || out.Downloads != want || out.CutShort != (i == 0) || out.Unfit != 1 {
			t.Errorf("search %d: got %+v, %v, want %d downloads", i+1, out, err, want)
		}
	}
}

func TestADisallowedProviderIsAnErrorOnlyIfTheCacheDoesNotFit(t *testing.T) {
	x := newFixture(t)
	x.publishGrowing()
	f := x.fetcher()
	f.Allow = DefaultAllow()
	for _, pin := range []string{"", "1.0.0"} {
		f.Lock = lockOf(pin)
		if _, err := x.fetchFor(f, "a"); !errors.Is(err, errNotAllowed) {
			t.Errorf("with the pin %q: got %v", pin, err)
		}
	}
	x.expectLocated()

	// A release that the user names needs no rule.
	must(t, f.Fetch(t.Context(), Release{thing, "1.1.0"}))
	out, err := x.fetchFor(f, "a")
	if err != nil || out.AddedNulls != 1 || !errors.Is(errors.Join(x.warnings...), errNotAllowed) {
		t.Errorf("got %+v, %v, and the warnings %v", out, err, x.warnings)
	}
	x.expectLocated("1.1.0")
}
