package web_test

import (
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/events"
)

var shop = []instance{
	{name: "network", id: "vpc-1"},
	{module: `module.web["eu.1"]`, name: "server", key: "0", id: "i-0", dependencies: []string{"terraform_data.network"}},
	{module: `module.web["eu.1"]`, name: "server", key: "1", id: "i-1", dependencies: []string{"terraform_data.network"}},
	{module: "module.web_db", name: "db", id: "db-1", dependencies: []string{"module.web.terraform_data.server", "terraform_data.gone", "terraform_data.network"}},
}

func TestAWorkspaceOpensOnItsContents(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	old := s.Append(t, prod, withProvider(1, "registry.terraform.io/acme/cloud"))
	s.Append(t, prod, stateWith(2, shop...))

	page := s.get(contents, http.StatusOK, "<b>1.15.5</b>", "vpc-1", "https://example.com", "sensitive value", "terraform_data (4)", "root (1)")
	expectMatches(t, page, `<h3>(?:<code>)?([^<]+)`, "Root module", `module.web["eu.1"]`, "module.web_db")
	expectMatches(t, page, addresses, "terraform_data.network", "terraform_data.server[0]", "terraform_data.server[1]", "terraform_data.db", "output.password", "output.url")
	for query, want := range map[string][]string{
		"q=+SERVER[1":     {"terraform_data.server[1]"},
		"q=url":           {"output.url"},
		"type=absent":     nil,
		"module=root&q=t": {"terraform_data.network", "output.password", "output.url"},
		"module=module.web_db&type=terraform_data":  {"terraform_data.db"},
		"resource=module.web.terraform_data.server": {"terraform_data.server[0]", "terraform_data.server[1]"},
	} {
		expectMatches(t, s.get(contents+"?"+query, http.StatusOK, "Clear the filter"), addresses, want...)
	}

	for _, ref := range []string{old.ID, "1", "latest~1"} {
		page = s.get(contents+"?version="+ref, http.StatusOK, "is not the current version", "<b>1.9.8</b>", "acme/cloud", "no schema fits")
		s.follow(page, `class="address" href="([^"]+version=`+old.ID+`)"`, "cloud_disk.data", "values are hidden")
	}
	s.Append(t, prod, encrypted(3))
	s.get(contents, http.StatusOK, "This version cannot be read", "encrypted")
}

func TestResourcesArePagedAndKeepTheirFilter(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Append(t, prod, state(1, "value", "string", slices.Concat(numbered("a%03d", pageSize+1), []string{"b"})...))
	s.expectPages(contents+"?q=a0", addresses, numbered(`terraform_data.app["a%03d"]`, pageSize+1))
}

func TestAResourceShowsWhatItDependsOnAndWhatNeedsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Append(t, prod, stateWith(1, shop...))
	related := func(page, id string) string { return matches(page, `(?s)<section id="`+id+`">(.*?)</section>`)[0] }

	network := s.follow(s.get(contents, http.StatusOK), `href="([^"]+)">terraform_data.network`, "vpc-1", "sensitive value")
	expectMatches(t, related(network, "depends-on"), addresses)
	expectMatches(t, related(network, "dependents"), addresses, "module.web.terraform_data.server", "module.web_db.terraform_data.db")
	servers := s.follow(network, `href="([^"]+)">module.web.terraform_data.server`, "2 of 4")
	server := s.follow(servers, `href="([^"]+)">terraform_data.server\[1`, "i-1")
	db := s.follow(server, `href="([^"]+)">module.web_db`, "<code>terraform_data.gone</code><small>no instance")
	expectMatches(t, related(db, "depends-on"), addresses, "module.web.terraform_data.server", "terraform_data.network")

	s.get(contents+"/resource?address=output.url", http.StatusOK, "https://example.com")
	s.get(contents+"/resource?address=module.web_db", http.StatusNotFound, "has never had")
	s.get(contents+"/resource", http.StatusBadRequest, "lacks the resource")
}

func TestAResourcesHistoryHasOnlyTheVersionsThatChangedIt(t *testing.T) {
	t.Parallel()
	withAndWithoutIndex(t, func(t *testing.T, s site) {
		t.Helper()
		app := func(name, size string) instance { return instance{name: name, id: "i-1", input: size} }
		for n, instances := range [][]instance{
			{app("app", "small")}, {app("app", "small"), {name: "app2", id: "i-2"}}, {app("app", "large")}, {app("app", "large")}, {app("renamed", "large")}, {},
		} {
			_, err := s.Client.Persist(t.Context(), events.Persist{Workspace: prod, State: stateWith(n+1, instances...)})
			ledgertest.Must(t, err)
		}
		s.settle()
		const entries, actions = `>Serial (\d+)</a>`, `<small class="\w+">(\w+)`
		page := s.get(contents+"/resource?address=terraform_data.app", http.StatusOK,
			"This version does not have it.", "<del>&#34;small&#34;</del> → <ins>&#34;large&#34;</ins>", "<span>admin</span>")
		expectMatches(t, page, entries, "5", "3", "1")
		expectMatches(t, page, actions, "moved", "changed", "added")
		page = s.follow(page, `href="([^"]+)">terraform_data.renamed`, "as of serial 5", "&#34;large&#34;")
		expectMatches(t, page, entries, "6", "5")
		expectMatches(t, page, actions, "removed", "moved")
	})
}

func TestALongHistoryIsPaged(t *testing.T) {
	t.Parallel()
	withAndWithoutIndex(t, func(t *testing.T, s site) {
		t.Helper()
		for serial := range 22 {
			s.Append(t, prod, stateWith(serial, instance{name: "app", id: "i", input: strconv.Itoa(serial)}))
		}
		s.settle()
		const path = contents + "/resource"
		next := matches(s.get(path+"?address=terraform_data.app", http.StatusOK, "Serial 21<", "Serial 2<"), `rel="next" href="([^"]+)"`)
		expectMatches(t, s.get(path+next[0], http.StatusOK), `>Serial (\d+)</a>|rel="next"`, "1", "0")
	})
}
