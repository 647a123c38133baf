package schemacache_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

func mustDelete(t *testing.T, c *schemacache.Cache, version string) {
	t.Helper()
	if err := c.Delete(t.Context(), "hashicorp/x", version); err != nil {
		t.Fatal(err)
	}
}

func TestADeletedVersionIsGoneForEveryProcessAndOthersKeepWhatTheyShare(t *testing.T) {
	t.Parallel()
	store := newStore()
	c, other := schemacache.New(store, schemacache.Options{}), schemacache.New(store, schemacache.Options{})
	mustImport(t, c, dump(official, "x_a: id", "x_b: id"), pinned("1.0.0"))
	mustImport(t, c, dump(official, "x_a: id"), pinned("2.0.0"))
	check := func(line string, want jsonstate.Fidelity) {
		t.Helper()
		if _, report := render(t, other, stateOf(official, line), schemacache.Pins{official: "1.0.0"}); report.Fidelity != want {
			t.Errorf("%s is %s, want %s", line, report.Fidelity, want)
		}
	}
	check("x_b: id", jsonstate.Exact)
	mustDelete(t, c, "v1.0.0")
	check("x_b: id", jsonstate.Partial)
	check("x_a: id", jsonstate.Inferred)
	entries, errList := other.List(t.Context())
	damage, errVerify := other.Verify(t.Context())
	if err := errors.Join(append(damage, errList, errVerify)...); err != nil || len(entries) != 1 || entries[0].Version != "2.0.0" {
		t.Errorf("the cache has %v: %v", entries, err)
	}
	for version, want := range map[string]error{"1.0.0": schemacache.ErrNotCached, "3.0.0": schemacache.ErrNotCached, "": schemacache.ErrInvalid} {
		if err := c.Delete(t.Context(), official, version); !errors.Is(err, want) {
			t.Errorf("deleting %q: %v, want %v", version, err, want)
		}
	}
	if !mustImport(t, c, dump(official, "x_b: id key"), pinned("1.0.0")).Changed {
		t.Error("another schema did not take the deleted one's place")
	}
	check("x_b: id key", jsonstate.Exact)
}

func TestRevisionsShowWhatHappenedBetweenTwoPolls(t *testing.T) {
	t.Parallel()
	c := schemacache.New(newStore(), schemacache.Options{})
	var ids []string
	poll := func(cached int) {
		t.Helper()
		present, errPresent := c.Revisions(t.Context(), "x")
		all, err := c.RevisionsWithDeleted(t.Context(), "x")
		if errors.Join(err, errPresent) != nil || len(present) != cached || len(all) != 1 || slices.Contains(ids, all[0].ID) || all[0].Supersedes != (ids != nil) {
			t.Fatalf("after %v there are %v, of which %v are cached", ids, all, present)
		}
		ids = append(ids, all[0].ID)
	}
	for range 2 {
		mustImport(t, c, dump(official, "x_a: id"), pinned("1.0.0"))
		poll(1)
		mustDelete(t, c, "1.0.0")
		poll(0)
	}
}

func TestADeletionOutlastsAReplacementThatRacesIt(t *testing.T) {
	t.Parallel()
	store := newStore()
	c, replace := schemacache.New(store, schemacache.Options{}), pinned("1.0.0")
	replace.Replace = true
	mustImport(t, c, dump(official, "x_a: id"), replace)
	store.before = func(context.Context) error {
		store.before = nil
		mustImport(t, c, dump(official, "x_a: id key"), replace)
		return nil
	}
	mustDelete(t, c, "1.0.0")
	if entries, err := c.List(t.Context()); err != nil || len(entries) != 0 {
		t.Errorf("the cache has %v: %v", entries, err)
	}
}

func TestARunsSchemaChangesNoRedactionOfAStateThatDoesNotPinIt(t *testing.T) {
	t.Parallel()
	c := schemacache.New(newStore(), schemacache.Options{})
	shows := func(line string, pins schemacache.Pins) bool {
		var out strings.Builder
		if _, err := c.Render(t.Context(), &out, stateOf(official, line), schemacache.RenderOptions{Pins: pins, Redact: true}); err != nil {
			t.Fatal(err)
		}
		return strings.Contains(out.String(), `"v"`)
	}
	mustImport(t, c, dump(official, "x_b: id"), pinned("1.0.0"))
	run := mustImport(t, c, dump(official, "x_a: word", "x_b: id!"), schemacache.ImportOptions{Unversioned: true})
	if shows("x_a: word", nil) || !shows("x_b: id", nil) {
		t.Error("a run's schema reveals or hides a value in another state")
	}
	if own := (schemacache.Pins{official: run.Version}); !shows("x_a: word", own) || shows("x_b: id", own) {
		t.Error("a run's schema does not apply to the state that pins it")
	}
}
