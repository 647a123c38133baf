package web_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/pkg/events"
)

var everyView = []string{
	"/", "/ui/workspaces", "/ui/search?q=app", "/ui/changes", "/ui/usage", "/ui/schemas",
	contents, timeline, changes, contents + "/resource?address=terraform_data.app",
}

func siteWithAVersion(t *testing.T) site {
	t.Helper()
	s := newIndexedSite(t)
	s.Append(t, prod, stateWith(1, instance{name: "app", id: "i-1"}))
	s.hold(prod, "held")
	s.fail("job", events.Workspace{}, "it failed")
	s.settle()
	return s
}

func TestThePageWhileTheBlobStoreIsDown(t *testing.T) {
	t.Parallel()
	s := siteWithAVersion(t)
	s.Faults.Inject(blobtest.Fault{Always: true})
	s.get("/", http.StatusServiceUnavailable, "This page is incomplete", "the failed jobs; the missing schemas", "Backlog")
	// The index answers from what it has.
	s.get("/ui/changes", http.StatusOK, "terraform_data.app")
	s.get("/ui/usage", http.StatusOK, "1.15.5")
	for _, path := range slices.Concat(everyView[1:3], everyView[5:]) {
		s.get(path, http.StatusServiceUnavailable, "blob store", `href="/"`)
	}
	s.Faults.Heal()
	for _, path := range everyView {
		s.get(path, http.StatusOK)
	}
}

func TestTheOverviewDoesNotWaitForABlobStoreThatHangs(t *testing.T) {
	t.Parallel()
	s := siteWithAVersion(t)
	s.StopIndex()
	s.Faults.Inject(blobtest.Fault{Match: "failed/", Stall: make(chan struct{})})
	s.get("/", http.StatusServiceUnavailable, "It could not read the failed jobs.", "Not publishing", "Backlog")
}

func TestThePageWhileNATSIsDown(t *testing.T) {
	t.Parallel()
	s := siteWithAVersion(t)
	s.Conn.Close()
	s.get("/", http.StatusServiceUnavailable, "This page is incomplete", "the backlog", "it failed")
	s.get("/ui/schemas", http.StatusOK)
	s.get("/ui/changes", http.StatusOK, "This may be incomplete", "terraform_data.app")
	s.get("/ui/usage", http.StatusOK, "This may be incomplete", "1.15.5")
	for _, path := range slices.Concat(everyView[1:3], everyView[6:]) {
		s.get(path, http.StatusServiceUnavailable, "lost its connection to NATS", `href="/"`)
	}
}

func TestThePageWhileTheIndexIsDown(t *testing.T) {
	t.Parallel()
	s := siteWithAVersion(t)
	s.StopIndex()
	s.get("/", http.StatusOK, "Search and the views across workspaces are affected", "Not publishing")
	s.get("/ui/search?q=i-1", http.StatusOK, "terraform_data.app", "the past was not searched")
	s.get(contents+"/resource?address=terraform_data.app", http.StatusOK, "i-1", "Serial 1<")
	s.get(timeline, http.StatusOK, "1 added")
	for _, path := range []string{"/ui/changes", "/ui/usage", "/ui/workspaces?type=terraform_data"} {
		s.get(path, http.StatusServiceUnavailable, "index", `href="/"`)
	}
}
