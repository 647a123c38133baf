//go:build unix

package schemafetch

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// want names a version whose ID is the attributes of its one instance.
func (x *fixture) want(workspace, pin, attributes string) api.Want {
	parsed, err := events.ParseWorkspace(workspace)
	must(x.t, err)
	return api.Want{Missing: jsonstate.Missing{Provider: thing, Version: pin}, Workspace: parsed, VersionID: attributes}
}

func (x *fixture) VersionFits(ctx context.Context, _ events.Workspace, id string, only schemacache.Pins) ([]schemacache.Fit, error) {
	if id == "deleted" {
		return nil, api.NotFound("there is no such version")
	}
	return x.measure(id)(ctx, only)
}

func TestFetchingAPinnedVersionFirstSparesASearch(t *testing.T) {
	x := newFixture(t)
	x.publishGrowing()
	for r := range x.fetcher().FetchMissing(t.Context(), x, []api.Want{x.want("acme/a", "", "a b"), x.want("acme/b", "1.1.0", "a b")}) {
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
	for r := range x.fetcher().FetchMissing(t.Context(), x, wants) {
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
	for r := range x.fetcher().FetchMissing(t.Context(), x, []api.Want{broken, broken, disallowed, disallowed, x.want("acme/a", "1.0.0", "a")}) {
		if r.Err != nil {
			errs = append(errs, r.Err)
		}
	}
	if len(errs) != 1 || len(x.warnings) != 1 || len(x.done) != 1 {
		t.Fatalf("got the errors %v, the warnings %v and the entries %v, want one of each", errs, x.warnings, x.done)
	}
	expectError(t, errs[0], "2.0.0: the package cannot be read")
	expectError(t, x.warnings[0], "--allow registry.test/other/thing")
}

func TestADeletedStateIsSkippedWithoutGivingUpItsProvider(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	deleted := x.want("acme/a", "", "deleted")
	for r := range x.fetcher().FetchMissing(t.Context(), x, []api.Want{deleted, x.want("acme/a", "", "a")}) {
		must(t, r.Err)
	}
	must(t, errors.Join(x.warnings...))
	x.expectLocated("1.0.0")
}
