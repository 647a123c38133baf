package web_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

func TestTheOverviewShowsWhatIsHeldOrFailedInScope(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	other := events.Workspace{Org: "other", Name: "prod"}
	for _, ws := range []events.Workspace{prod, other, {Org: "acme", Name: "healthy"}} {
		s.Append(t, ws, ledgertest.State("lineage", 1, "value"))
	}
	s.hold(prod, "run `statemill adopt`")
	s.hold(other, "held")
	jobs := numbered("f-%02d", pageSize+1)
	for _, id := range jobs {
		s.fail(id, prod, "failed")
	}
	s.fail("of-other", other, "failed")
	s.fail("unnamed", events.Workspace{}, "failed")

	const held, job = `<a href="[^"]+">([^<]+)</a> <span[^>]*>[^<]*</span> <code>diverged`, `>job ([^ <]+)`
	if got := matches(s.get("/", http.StatusOK, "run <code>statemill adopt</code>"), held); !slices.Equal(got, []string{"acme/prod", "other/prod"}) {
		t.Errorf("the admin sees %q as held", got)
	}
	s.expectPages("/", job, slices.Concat(jobs, []string{"of-other", "unnamed"}))
	scoped := s.scopedTo("acme")
	if got := matches(scoped.get("/", http.StatusOK), held); !slices.Equal(got, []string{"acme/prod"}) {
		t.Errorf("a token for acme sees %q as held", got)
	}
	scoped.expectPages("/", job, jobs)
}

func TestFailedJobsAreNewestFirstAndLeadToTheirVersions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	v := s.Append(t, prod, unrenderable(7))
	s.get("/", http.StatusOK, "Nothing needs attention.")
	for n, f := range []record.Failure{
		{ID: "b", Workspace: prod, VersionID: v.ID},
		{ID: "a", Workspace: prod, VersionID: "v-never-stored"},
		{ID: "c", Workspace: events.Workspace{Org: "acme", Name: "never-stored"}},
	} {
		f.Stage, f.Time = record.StageRender, time.Unix(int64(n), 0)
		ledgertest.Must(t, s.Catalog.PutFailure(t.Context(), f, nil))
	}
	page := s.get("/", http.StatusOK, "acme/prod, serial 7", "version v-never-stored", "<b>acme/never-stored</b>")
	expectMatches(t, page, `>job ([^ <]+)`, "c", "a", "b")
	expectMatches(t, page, `href="(/ui/workspaces/[^"]+)"`, timeline, contents+"?version="+v.ID)
	s.follow(page, `href="([^"]+)">acme/prod, serial`, "cannot be read", "the mode must be")
	if strings.Contains(page, "Nothing needs attention") || strings.Index(page, "Failed jobs") > strings.Index(page, "Backlog") {
		t.Errorf("the failures do not come first: %s", page)
	}
}

func TestAMissingSchemaIsShownWithItsWorkspacesAndHowItsFetchStands(t *testing.T) {
	t.Parallel()
	const cloud, dns, vault = "registry.terraform.io/acme/cloud", "example.com/other/dns", "example.com/other/vault"
	s := newSite(t)
	s.Append(t, prod, withProvider(1, cloud))
	s.Append(t, events.Workspace{Org: "acme", Name: "test"}, withProvider(1, cloud))
	s.Append(t, events.Workspace{Org: "other", Name: "prod"}, withProvider(1, dns))
	s.Append(t, events.Workspace{Org: "other", Name: "test"}, withProvider(1, vault))
	s.settle()
	s.get("/", http.StatusOK, "nothing fetches schemas", "statemill schemas fetch --missing")
	ledgertest.Must(t, s.Ledger.Registers.ReportFetching(t.Context(), api.FetchReport{
		Fetching: api.Release{Provider: dns, Version: "1.0.0"},
		Problems: []api.FetchProblem{{Release: api.Release{Provider: cloud}, State: api.FetchFailed, Message: "it said <b>"}},
	}))
	const fetch, failed = `class="fetch">([^<]+)`, "It is not being fetched: it said <b>"
	scoped := s.scopedTo("acme")
	for _, path := range []string{"/", "/ui/schemas"} {
		expectMatches(t, s.get(path, http.StatusOK), fetch, "It is being fetched.", "It is waiting to be fetched.", failed)
		page := scoped.get(path, http.StatusOK)
		expectMatches(t, page, fetch, failed)
		expectMatches(t, page, `/versions">([^<]+)`, "acme/prod", "acme/test")
	}
}
