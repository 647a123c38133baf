//go:build unix

package schemafetch

import (
	"errors"
	"slices"
	"testing"

	"github.com/statemill/statemill/internal/api"
)

func TestFetchingAPinnedVersionFirstSparesASearch(t *testing.T) {
	x := newFixture(t)
	x.publishGrowing()
	server := x.server(x.want("acme/a", "", "a b"), x.want("acme/b", "1.1.0", "a b"))
	wants, err := ListWants(t.Context(), server)
	must(t, err)
	for r := range x.fetcher().FetchMissing(t.Context(), server, slices.Values(wants)) {
		if r.Err != nil || r.Instances != 1 || !isPerfect(r.Fit) {
			t.Errorf("got %+v", r)
		}
	}
	x.expectLocated("1.1.0")
}

func TestStatesOfOneWorkspaceWithTheSameFitShareASearch(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	wants := []api.Want{x.want("acme/a", "9.0.0", "unknown"), x.want("acme/a", "9.0.0", "unknown"), x.want("acme/b", "9.0.0", "unknown")}
	var searched, repeated []bool
	for r := range x.fetcher().FetchMissing(t.Context(), x.server(), slices.Values(wants)) {
		must(t, r.Err)
		searched, repeated = append(searched, r.Version != ""), append(repeated, r.Repeated)
	}
	if !slices.Equal(searched, []bool{true, false, true}) || !slices.Equal(repeated, []bool{false, true, false}) {
		t.Errorf("searched: %v, repeated: %v", searched, repeated)
	}
	x.expectLocated("9.0.0", "1.0.0")
}

func TestAFailedReleaseIsReportedOnceAndDoesNotStopOthers(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	x.put("2.0.0", []byte("not a zip"))
	broken, disallowed := x.want("acme/a", "2.0.0", "a"), x.want("acme/a", "1.0.0", "a")
	disallowed.Provider = "registry.test/other/thing"
	var errs []error
	for r := range x.fetcher().FetchMissing(t.Context(), x.server(), slices.Values([]api.Want{broken, broken, disallowed, disallowed, x.want("acme/a", "1.0.0", "a")})) {
		if r.Err != nil {
			errs = append(errs, r.Err)
		}
	}
	if len(errs) != 2 || len(x.done) != 1 {
		t.Fatalf("got the errors %v and the entries %v, want two and one", errs, x.done)
	}
	expectError(t, errs[0], "2.0.0: the package cannot be read")
	expectError(t, errs[1], "--allow '"+thing+",registry.test/other/thing'")
}

func TestADeletedStateIsSkippedWithoutGivingUpItsProvider(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	deleted := x.want("acme/a", "", "deleted")
	for r := range x.fetcher().FetchMissing(t.Context(), x.server(), slices.Values([]api.Want{deleted, x.want("acme/a", "", "a")})) {
		must(t, r.Err)
	}
	must(t, errors.Join(x.warnings...))
	x.expectLocated("1.0.0")
}
