//go:build unix

package schemafetch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
)

// following is a follower that takes its turns when a test says so.
type following struct {
	*follower
	t        *testing.T
	fake     *fakeServer
	warnings *observer.ObservedLogs
}

func (x *fixture) follow(server *fakeServer) following {
	core, warnings := observer.New(zap.WarnLevel)
	f := following{newFollower(x.fetcher(), server, zap.New(core)), x.t, server, warnings}
	f.TempDir = filepath.Join(x.t.TempDir(), "fetch")
	must(x.t, f.resume(x.t.Context()))
	return f
}

// settle takes more turns than any of these tests needs. Each render that leaves a want would wake the follower.
func (f following) settle() {
	for range 12 {
		before := f.downloads
		must(f.t, f.turn(f.t.Context()))
		if f.downloads > before {
			f.fake.state.Wanted++
		}
	}
	must(f.t, f.sendReport(f.t.Context()))
}

// after settles as if a time had passed.
func (f following) after(d time.Duration) {
	f.next, f.relisted = f.next.Add(-d), f.relisted.Add(-d)
	f.report.Refreshed = f.report.Refreshed.Add(-d)
	for _, b := range f.backoffs {
		b.since, b.until = b.since.Add(-d), b.until.Add(-d)
	}
	f.settle()
}

func (f following) expect(wants int, state api.FetchState, message string) {
	f.t.Helper()
	left, err := iters.Collect(f.fake.Wants(f.t.Context()))
	must(f.t, err)
	report, problem := f.fake.state.Report, api.FetchProblem{}
	if len(report.Problems) > 0 {
		problem = report.Problems[0]
	}
	if len(left) != wants || problem.State != state || !strings.Contains(problem.Message, message) || report.Done != f.fake.state.Wanted || report.Fetching != (api.Release{}) {
		f.t.Errorf("got the wants %+v and the report %+v, want %d and %q with %q", left, report, wants, state, message)
	}
}

func TestAFollowerFetchesForLiveVersionsFirstAndThenRests(t *testing.T) {
	x := newFixture(t)
	x.publishGrowing()
	live := x.want("acme/live", "1.7.0", "a b c d e f g h")
	live.Arrived = time.Now()
	f := x.follow(x.server(x.want("acme/old", "1.0.0", "a"), x.want("acme/other", "", "a b c"), live))
	must(t, os.MkdirAll(filepath.Join(f.TempDir, "left by a kill"), 0o700))
	f.settle()
	f.expect(0, "", "")
	x.expectLocated("1.7.0", "1.0.0", "1.4.0", "1.2.0")
	if _, err := os.Stat(f.TempDir); err == nil {
		t.Error("a package was left on disk")
	}
	measured := f.fake.measured
	if f.after(time.Hour); f.fake.measured != measured {
		t.Error("a state was read with nothing wanted")
	}
}

func TestAReleaseThatHasJustComeOutIsFoundForALiveVersion(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	f := x.follow(x.server(x.want("acme/a", "", "a")))
	f.settle()
	x.publish("1.1.0", "a b")
	upgraded := x.want("acme/a", "", "a b")
	upgraded.Arrived = time.Now()
	f.fake.add(upgraded)
	f.settle()
	f.expect(0, "", "")
}

func TestAMirrorThatIsDownIsReportedOnceAndTriedAgain(t *testing.T) {
	x := newFixture(t)
	x.publishGrowing()
	x.down.Store(true)
	f := x.follow(x.server(x.want("acme/a", "1.0.0", "a"), x.want("acme/b", "1.1.0", "a b"), x.want("acme/c", "", "a")))
	f.settle()
	f.after(time.Minute)
	f.expect(3, api.FetchUnreachable, "503 Service Unavailable. statemill keeps trying; to fetch from elsewhere, set --mirror")
	// Each of the two tries is a request and its repeat.
	if refused := x.refused.Load(); f.warnings.Len() != 1 || refused != 4 || len(f.report.Problems) != 3 {
		t.Errorf("got the warnings %v, %d requests and the problems %v", f.warnings.All(), refused, f.report.Problems)
	}
	x.down.Store(false)
	f.after(time.Minute)
	f.expect(0, "", "")
}

func TestAStateThatNothingFitsIsLeftAloneUntilThereIsAnotherRelease(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	f := x.follow(x.server(x.want("acme/a", "", "a b")))
	f.settle()
	measured := f.fake.measured
	f.after(time.Hour)
	if f.expect(1, api.FetchNoFit, "statemill schemas add DIR"); f.fake.measured != measured {
		t.Error("the state was read again")
	}
	x.publish("1.1.0", "a b")
	f.after(relistInterval)
	f.expect(0, "", "")
	x.expectLocated("1.0.0", "1.1.0")
}

func TestAWantThatNoReleaseCanSatisfyEnds(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a b")
	x.publish("1.1.0", "a b c")
	f := x.follow(x.server(x.want("acme/a", "", "a"), x.want("acme/b", "", "a")))
	f.settle()
	f.expect(0, "", "")
	x.expectLocated("1.1.0", "1.0.0")
}

func TestAPinThatIsNotPublishedIsReportedOnceAnotherReleaseFits(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	f := x.follow(x.server(x.want("acme/a", "9.0.0", "a")))
	f.settle()
	f.expect(1, api.FetchNotPublished, "9.0.0: not published on mirror")
}

func TestAPackageThatFailsIsNotDownloadedAgainThatDay(t *testing.T) {
	x := newFixture(t)
	x.put("1.0.0", zipOf(t, executableName, "#!/bin/sh\necho '1|4|unix|socket|grpc'\n"))
	x.put("1.1.0", []byte("not a zip"))
	server := x.server(x.want("acme/a", "", "a"))
	f := x.follow(server)
	f.settle()
	x.expectLocated("1.1.0")
	for range 3 {
		f.after(time.Hour)
	}
	f.expect(1, api.FetchFailed, "cannot be read as a zip archive")
	x.expectLocated("1.0.0")

	// One that speaks another protocol is not downloaded again even after a restart.
	x.publish("1.1.0", "a b")
	x.follow(server).settle()
	x.expectLocated("1.1.0")
}

func TestAProviderThatIsNotAllowedIsReportedWithTheSettingThatAllowsIt(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	f := x.follow(x.server(x.want("acme/a", "", "a")))
	f.Allow, f.FlagPrefix, f.fake.state.Pinned = DefaultAllow(), "schema-", []api.Release{{Provider: thing, Version: "1.0.0"}}
	f.settle()
	f.expect(1, api.FetchNotAllowed, "set --schema-allow 'hashicorp/*,"+thing+"'")
	x.expectLocated()
}

func TestWithNoConfinementAFollowerRunsOnlyTheDefaultAndAdvisesACommand(t *testing.T) {
	x := newFixture(t)
	x.publish("1.0.0", "a")
	f := x.follow(x.server(x.want("acme/a", "", "a")))
	f.Allow, f.noConfinement, f.fake.state.Pinned = Allow{"*/*/*"}, provider.ErrNoConfinement, []api.Release{{Provider: thing, Version: "1.0.0"}}
	f.settle()
	f.expect(1, api.FetchNotAllowed, "this system cannot confine a provider. If you trust it, run `statemill schemas fetch --missing --allow "+thing+"`")
	x.expectLocated()
	must(t, f.checkAllowed("registry.terraform.io/hashicorp/aws"))

	wants, err := ListWants(t.Context(), f.fake)
	must(t, err)
	for r := range x.fetcher().FetchMissing(t.Context(), f.fake, slices.Values(wants)) {
		must(t, r.Err)
	}
	f.after(time.Hour)
	f.expect(0, "", "")
}

func TestPinnedReleasesAreFetchedAtOnceAndTheNewestOnceADay(t *testing.T) {
	x := newFixture(t)
	x.publishGrowing()
	f := x.follow(x.server())
	f.settle()
	f.fake.state.Pinned, f.fake.state.Wanted = []api.Release{{Provider: thing, Version: "1.1.0"}, {Provider: thing, Version: "1.2.0"}}, 1
	f.after(time.Hour)
	x.expectLocated("1.1.0", "1.2.0")
	x.follow(f.fake).settle()
	x.expectLocated()
	f.after(refreshInterval)
	x.expectLocated("1.7.0")
	f.after(refreshInterval)
	x.expectLocated()
}

func TestAFolderServesAsAMirror(t *testing.T) {
	x, folder := newFixture(t), filepath.Join(t.TempDir(), "mirror")
	f := x.follow(x.server(x.want("acme/a", "", "a")))
	f.Source = folderMirror(folder)
	f.settle()
	f.expect(1, api.FetchUnreachable, "cannot read the mirror")
	must(t, os.MkdirAll(filepath.Join(folder, thing), 0o700))
	f.after(time.Minute)
	f.expect(1, api.FetchNotPublished, "statemill schemas add DIR")
	archive := filepath.Join(folder, thing, executableName+"_1.0.0"+zipSuffix)
	must(t, os.WriteFile(archive, packageOf(t, providerScript("a")), 0o600))
	f.after(time.Minute)
	f.expect(0, "", "")
	if _, err := os.Stat(archive); err != nil {
		t.Errorf("the mirror's own package: %v", err)
	}
}
