package web_test

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

const arn = "arn:aws:iam::123456789012:role/100%_deploy"

func section(page, id string) string {
	return strings.Join(matches(page, `(?s)id="`+id+`">(.*?)</ul>`), "")
}

func TestSearchFindsNamesAddressesIDsAndTypes(t *testing.T) {
	t.Parallel()
	withAndWithoutIndex(t, func(t *testing.T, s site) {
		t.Helper()
		s.Append(t, prod, stateWith(1, instance{name: "role", id: arn}, instance{name: "server", id: "i-old"}, instance{name: "volume", id: "vol-1"}))
		s.Append(t, prod, stateWith(2, instance{name: "role", id: arn}, instance{name: "server", id: "i-new"}, instance{name: "x", id: "ÜBER-1 İzmir"}))
		s.settle()
		search := func(text string, want ...string) string {
			return s.get("/ui/search?q="+url.QueryEscape(text), http.StatusOK, want...)
		}
		for text, want := range map[string][]string{
			" " + arn + " ": {"terraform_data.role"}, "0%_D": {"terraform_data.role"}, "i_new": nil, "I-NEW": {"terraform_data.server"},
			"terraform_data": {"terraform_data.role", "terraform_data.server", "terraform_data.x"}, secret: nil,
			"über-1": {"terraform_data.x"}, "öber-1": nil, "izmir": {"terraform_data.x"},
		} {
			expectMatches(t, section(search(text), "now"), addresses, want...)
		}
		if page := search("i-new"); strings.Contains(page, "last known state") || strings.Contains(page, "version=") {
			t.Errorf("a current resource is shown as a past one: %s", page)
		}
		search("acme/pr", `<th><a href="`+contents+`"`)
		s.get("/ui/search?q="+strings.Repeat("x", 2001), http.StatusBadRequest, "search for a part of it")
		if s.Index == nil {
			search("vol-1", "This may be incomplete:", "the past was not searched")
			return
		}
		s.follow(search("vol-1", "In the past", "removed"), `class="address" href="([^"]+)"`, "vol-1", "as of serial 1")
		s.follow(search("i-old", "In the past", "replaced"), `class="address" href="([^"]+)"`, "i-old", "as of serial 1")
	})
}

func TestResultsArePaged(t *testing.T) {
	t.Parallel()
	s := newIndexedSite(t)
	keys := numbered("%03d", 2*pageSize+1)
	s.Append(t, prod, state(1, "value", "string", keys...))
	s.Append(t, prod, state(2, "value", "string", keys[:pageSize+5]...))
	s.settle()
	s.expectPages("/ui/search?q=app", addresses, numbered(`terraform_data.app["%03d"]`, len(keys)))
}

func TestRecentChangesAreNewestFirstAndPaged(t *testing.T) {
	t.Parallel()
	s := newIndexedSite(t)
	s.Append(t, events.Workspace{Org: "acme", Name: "test"}, state(1, "value", "string", numbered("%d", 8)...))
	for serial := range 25 {
		s.Append(t, prod, stateWith(serial, instance{name: "app", id: "i", input: strconv.Itoa(serial)}))
	}
	s.Append(t, prod, stateWith(25, instance{name: "app", id: "i", input: "24"}))
	s.settle()
	page := s.get("/ui/changes", http.StatusOK)
	if serials := matches(page, `>serial (\d+)`); len(serials) != 25 || serials[0] != "24" || serials[24] != "0" {
		t.Errorf("the first page has %q", serials)
	}
	older := s.get("/ui/changes"+matches(page, `rel="next" href="([^"]+)"`)[0], http.StatusOK, "acme/test", "8 added")
	expectMatches(t, older, addresses, numbered(`terraform_data.app["%d"]`, 5)...)
	s.follow(older, `href="([^"]+)">And 3 more`, "8 added")
}

func TestEachBarOfWhatIsInUseLeadsToItsWorkspaces(t *testing.T) {
	t.Parallel()
	s := newIndexedSite(t)
	s.Append(t, prod, withProvider(1, "registry.terraform.io/acme/cloud"))
	s.Append(t, prod, stateWith(2, shop...))
	s.Append(t, events.Workspace{Org: "acme", Name: "test"}, stateWith(1, shop[0]))
	s.Append(t, events.Workspace{Org: "other", Name: "old"}, withProvider(1, "registry.terraform.io/acme/cloud"))
	s.settle()
	page := s.get("/ui/usage", http.StatusOK, "5 instances")
	expectMatches(t, section(page, "terraform"), `">([\d.]+)</`, "1.15.5", "2", "1.9.8", "1")
	const rows = `<th><a href="/ui/workspaces/([^"]+)"`
	for link, want := range map[string][]string{
		"terraform=1.15.5": {"acme/prod", "acme/test"}, "terraform=1.9.8": {"other/old"}, "type=cloud_disk": {"other/old"},
		"provider=[^&]+cloud&amp;version=": {"other/old"},
	} {
		expectMatches(t, s.follow(page, `href="([^"]+`+link+`)"`, "Those that use"), rows, want...)
	}
	expectMatches(t, s.get("/ui/workspaces?type=terraform_data&q=test", http.StatusOK), rows, "acme/test")
	newSite(t).get("/ui/usage", http.StatusNotImplemented, "index")
}

func TestAGuessedProviderVersionIsShownAsAGuess(t *testing.T) {
	t.Parallel()
	const provider = "registry.terraform.io/acme/cloud"
	s := newIndexedSite(t)
	for _, version := range []string{"3.4.3", "3.9.0"} {
		dump := `{"provider_schemas":{"` + provider + `":{"resource_schemas":{"cloud_disk":{"block":{"attributes":{"id":{"type":"string","sensitive":true}}}}}}}}`
		_, err := s.Client.ImportSchemas(t.Context(), []byte(dump), schemacache.ImportOptions{Pins: schemacache.Pins{provider: version}})
		ledgertest.Must(t, err)
	}
	ledgertest.Must(t, s.Client.SetPins(t.Context(), prod, schemacache.Pins{provider: "3.4.3"}))
	for _, write := range []events.Persist{
		{Workspace: prod, State: withProvider(1, provider)},
		{Workspace: events.Workspace{Org: "acme", Name: "sure"}, State: withProvider(1, provider), Providers: map[string]string{provider: "3.9.0"}},
		{Workspace: events.Workspace{Org: "acme", Name: "tofu"}, State: withProvider(1, "registry.opentofu.org/acme/cloud")},
	} {
		_, err := s.Client.Persist(t.Context(), write)
		ledgertest.Must(t, err)
	}
	s.settle()
	page := s.get("/ui/usage", http.StatusOK)
	expectMatches(t, section(page, "providers"), `">([\d.]+)</`, "3.9.0", "3", "3.4.3", "2")
	expectMatches(t, page, `(\d+) guessed`, "2", "2")
	list := s.follow(page, `href="([^"]+version=3.4.3)"`, "or may use", "<b>3.9.0</b> or <b>3.4.3</b>")
	expectMatches(t, list, `<th><a href="/ui/workspaces/([^"]+)"`, "acme/prod", "acme/tofu")
	s.get("/ui/workspaces/acme/prod", http.StatusOK, `<b>3.4.3</b> or <b>3.9.0</b> <span class="badge info">guess`, "The workspace was pinned to 3.4.3 on 2")
	s.get("/ui/workspaces/acme/sure", http.StatusOK, "<b>3.9.0</b> <small>pinned")
}
