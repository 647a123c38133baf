package web_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

func TestWorkspacesArePagedAndKeepTheirFilter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	apps := numbered("acme/app-%02d", pageSize+1)
	for _, name := range slices.Concat(apps, []string{"acme/network", "other/app"}) {
		ws, err := events.ParseWorkspace(name)
		ledgertest.Must(t, err)
		s.Append(t, ws, ledgertest.State("lineage", 1, name))
	}
	const row = `<th><a href="/ui/workspaces/([^"]+)"`
	s.expectPages("/ui/workspaces", row, slices.Concat(apps, []string{"acme/network", "other/app"}))
	s.expectPages("/ui/workspaces?q=+APP", row, slices.Concat(apps, []string{"other/app"}))
	s.scopedTo("acme").expectPages("/ui/workspaces?q=app", row, apps)
	s.get("/ui/workspaces?q=absent", http.StatusOK, "No workspace has “absent” in its name.")
}

func TestAWorkspaceThatHasOnlyALockIsShownWithItsHolder(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.lock(prod, record.Lock{ID: "lock", Who: "ci@runner-7", Operation: "OperationTypeApply"})
	for _, path := range []string{"/ui/workspaces", "/ui/search?q=prod", contents, timeline} {
		if page := s.get(path, http.StatusOK, "acme/prod", "by ci@runner-7, for apply"); strings.Contains(page, "OperationType") {
			t.Errorf("%s: %s", path, page)
		}
	}
	head, err := s.Ledger.Head(t.Context(), prod)
	ledgertest.Must(t, err)
	ledgertest.Must(t, s.Ledger.SetLock(t.Context(), head, nil))
	s.get("/ui/workspaces", http.StatusOK, "There are no workspaces yet.")
	s.get(contents, http.StatusNotFound)
}
