//go:build e2e

package following_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// putPast writes serials from 1 up, each as many days old as is given, and returns their object versions by serial.
func (f fixture) putPast(key string, days ...int) map[int]string {
	ids := map[int]string{}
	for n, age := range days {
		ids[n+1] = f.put(key, state(uint64(n+1)))
		f.proxy.backdate(ids[n+1], time.Now().AddDate(0, 0, -age))
	}
	return ids
}

// expectHistory waits until a workspace has some versions and no history is being loaded, and checks that it gains no other.
func (f fixture) expectHistory(workspace, want string) {
	f.t.Helper()
	f.awaitStatus("last good poll")
	got := ""
	defer func() { equal(f.t, "the versions of "+workspace, got, want) }()
	ledgertest.Eventually(f.t, "the history is loaded", func() bool {
		f.proxy.awaitPolls(2)
		if strings.Contains(f.CLI("status"), "loading history") {
			return false
		}
		if got = ""; strings.Contains(strings.Join(f.workspaces(), " ")+" ", workspace+" ") {
			got = f.timeline(workspace)
		}
		return len(got) >= len(want)
	})
}

func (f fixture) loseNATS() {
	f.Ingest.Stop()
	stack.Must(f.t, os.RemoveAll(filepath.Join(f.Dir, "nats")))
	f.CLI("recover")
	f.Ingest.Restart()
}

func isDownload(r request) bool { return strings.Contains(r.uri, "versionId=") }

func isAboutVersions(r request) bool { return strings.Contains(r.uri, "version") }

func TestHistory(t *testing.T) {
	runCases(t, map[string]func(fixture){
		"fills the window once, and a wider one later": func(f fixture) {
			f.putPast(appKey, 400, 300, 200, 100, 80, 10, 1)
			f.putPast("old.tfstate", 400, 300, 200)
			f.follow()
			f.expectHistory(app, "4h 5h 6h 7")
			f.expectHistory("acme/old", "2h 3")

			before := f.proxy.count(isAboutVersions)
			f.follow()
			f.expectHistory(app, "4h 5h 6h 7")
			equal(f.t, "the requests after a restart", f.proxy.count(isAboutVersions), before)

			f.follow("--watch-history", "250d")
			f.expectHistory(app, "2h 3h 4h 5h 6h 7")
			f.follow("--watch-history", "all")
			f.expectHistory(app, "1h 2h 3h 4h 5h 6h 7")
			f.expectHistory("acme/old", "1h 2h 3")
			f.loseNATS()
			f.expectHistory(app, "1h 2h 3h 4h 5h 6h 7")
			// With its position lost, each key's current object is read again.
			equal(f.t, "the downloads", f.proxy.count(isDownload), 10+2)
			f.Try("verify").Expect(f.t, 0, "no damage")
			f.Try("serve", "--watch-history", "3m").Expect(f.t, 2, "want an age such as 90d")
		},
		"gives the first event real counts, delays no poll, and outlasts a kill": func(f fixture) {
			f.proxy.stall(f.putPast(appKey, 5, 4, 3, 2, 1)[2])
			f.Platform.CreateWorkspace(app)
			f.follow("--publish", app)
			f.proxy.awaitStall()
			f.awaitStatus("loading history: 1 of 1 keys to go")
			f.write(appKey, app, 6)
			f.Await(app, api.Latest, stack.Published)
			f.Ingest.Kill()
			f.proxy.stall("")
			f.Ingest.Restart()
			f.expectHistory(app, "1h 2h 3h 4h 5 6")
			equal(f.t, "the downloads", f.proxy.count(isDownload), 6+1)

			f.awaitStatus("Queued jobs: none")
			equal(f.t, "the published versions", len(f.Platform.Versions(app)), 2)
			page, err := f.Client().Events(f.t.Context(), "", false)
			stack.Must(f.t, err)
			var announced []uint64
			for _, e := range page.Items {
				if e.Type == "version.rendered" {
					announced = append(announced, e.Data.Version.Serial)
					equal(f.t, "the counts", *e.Data.Changes, api.Counts{Changed: 1})
				}
			}
			equal(f.t, "the announced versions", announced, []uint64{5, 6})
		},
		"has the version before the first ahead of it": func(f fixture) {
			f.proxy.stall(f.putPast(appKey, 2, 1)[1])
			f.follow()
			f.proxy.awaitStall()
			equal(f.t, "the workspaces while it is being read", f.workspaces(), nil)
		},
		"extends a workspace that was followed without it, past a delete marker": func(f fixture) {
			f.put(appKey, state(1))
			f.remove(nil)
			f.put(appKey, state(2))
			f.put(appKey, state(3))
			f.follow("--watch-history", "0")
			f.expectHistory(app, "3")
			f.write(appKey, app, 3, 4)
			f.follow()
			f.expectHistory(app, "1h 2h 3 4")
		},
		"leaves out a key that was deleted before": func(f fixture) {
			f.putPast(appKey, 2, 1)
			f.remove(nil)
			f.follow()
			f.expectHistory(app, "")
		},
		"ends at a deleted version": func(f fixture) {
			f.putPast(appKey, 400, 300, 100, 50, 10, 1)
			f.follow()
			f.expectHistory(app, "3h 4h 5h 6")
			f.CLI("delete", app, "--before", "30d", "--yes")
			f.follow("--watch-history", "all")
			f.expectHistory(app, "5h 6")
			f.loseNATS()
			f.expectHistory(app, "5h 6")
		},
		"does not bring back a deleted workspace": func(f fixture) {
			f.putPast(appKey, 3, 2, 1)
			f.follow("--watch-history", "0")
			f.expectHistory(app, "3")
			f.put(appKey, state(3))
			f.proxy.awaitPolls(2)
			f.CLI("delete", app, "--yes")
			f.follow()
			f.expectHistory(app, "")
			f.write(appKey, app, 4)
			f.expectHistory(app, "4")
			f.loseNATS()
			f.expectHistory(app, "4")
		},
		"does not bring back a second upload of a deleted state": func(f fixture) {
			f.follow()
			f.write(appKey, app, 1)
			f.Ingest.Stop()
			f.put(appKey, state(1))
			f.serve()
			f.CLI("delete", app, "--yes")
			f.Ingest.Args = append(f.Ingest.Args, "--watch-bucket", f.url(""), "--watch-org", "acme")
			f.loseNATS()
			f.expectHistory(app, "")
			f.Ingest.Stop()
			f.put(appKey, state(1))
			f.put(appKey, state(2))
			f.Ingest.Restart()
			f.expectHistory(app, "2")
		},
		"stops when its workspace is deleted": func(f fixture) {
			f.proxy.stall(f.putPast(appKey, 4, 3, 2, 1)[2])
			f.follow()
			f.proxy.awaitStall()
			f.CLI("delete", app, "--yes")
			f.proxy.release()
			f.expectHistory(app, "")
			f.Try("verify").Expect(f.t, 0, "no damage")
		},
		"names what it lacks, and tries again": func(f fixture) {
			f.put(appKey, state(1))
			refused := f.put(appKey, state(2))
			f.put(appKey, []byte("<html>"))
			f.put(appKey, state(4))
			f.proxy.refuse(map[string]int{refused: http.StatusForbidden})
			f.follow()
			contains(f.t, f.awaitStatus("is incomplete, and will be tried again"), "s3:GetObjectVersion", "0 errors")
			f.proxy.refuse(nil)
			f.expectHistory(app, "1h 2h 4")
			if printed := f.awaitStatus("the history leaves out"); strings.Contains(printed, "incomplete") {
				f.t.Errorf("the failure is still shown:\n%s", printed)
			}
		},
		"waits for the permission to list versions, and following does not": func(f fixture) {
			f.proxy.refuse(map[string]int{"versions": http.StatusForbidden})
			f.putPast(appKey, 2, 1)
			f.putPast("db.tfstate", 1)
			f.follow()
			f.awaitSerial(app, 2)
			f.write(appKey, app, 3)
			printed := f.awaitStatus("2 workspaces, lag 0s, 0 errors")
			equal(f.t, "how often status names the permission", strings.Count(printed, "s3:ListBucketVersions"), 1)

			f.proxy.refuse(nil)
			f.write(appKey, app, 4)
			ledgertest.Eventually(f.t, "status drops the note", func() bool { return !strings.Contains(f.CLI("status"), "ListBucketVersions") })
			equal(f.t, "the oldest version", strings.Fields(f.timeline(app))[0], "1h")

			// Once a key is followed version by version, none is skipped.
			f.proxy.refuse(map[string]int{"versions": http.StatusForbidden})
			f.put(appKey, state(5))
			f.put(appKey, state(6))
			f.awaitStatus("1 error")
			f.proxy.refuse(nil)
			f.awaitSerial(app, 6)
			contains(f.t, f.timeline(app), "3 4 5 6")
		},
		"is not kept by a bucket without versioning": func(f fixture) {
			f.name = f.server.Bucket(f.t)
			f.put(appKey, state(1))
			f.put(appKey, state(2))
			f.put("db.tfstate", state(1))
			f.follow()
			f.expectHistory(app, "2")
			f.write(appKey, app, 3)
			equal(f.t, "how often status says so", strings.Count(f.awaitStatus("0 errors"), "versioning was off"), 1)
		},
	})
}
