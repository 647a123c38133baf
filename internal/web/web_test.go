package web_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/pkg/events"
)

const (
	pageSize = 50
	timeline = "/ui/workspaces/acme/prod"
)

var prod = events.Workspace{Org: "acme", Name: "prod"}

// site requests pages with a token, which is the admin's at first.
type site struct {
	*servertest.Server
	t     *testing.T
	token string
}

func newSite(t *testing.T) site { return site{servertest.New(t), t, servertest.AdminToken} }

// scopedTo returns the site as a token for some workspaces sees it.
func (s site) scopedTo(workspaces pattern.Pattern) site {
	token, err := s.Client.CreateToken(s.t.Context(), api.Token{Name: "viewer", Role: "redacted", Workspaces: workspaces})
	ledgertest.Must(s.t, err)
	s.token = token.Secret
	return s
}

func (s site) request(path string) *httptest.ResponseRecorder {
	req, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	req.SetBasicAuth("anyone", s.token)
	s.Handler.ServeHTTP(reply, req)
	return reply
}

// get returns a page, which must have a status and contain each text.
func (s site) get(path string, status int, texts ...string) string {
	s.t.Helper()
	reply := s.request(path)
	page := reply.Body.String()
	_, content, _ := strings.Cut(page, "<main>")
	if reply.Code != status || content == "" {
		s.t.Fatalf("%s: got %d, want a page with %d: %s", path, reply.Code, status, page)
	}
	for _, text := range texts {
		if !strings.Contains(content, text) {
			s.t.Errorf("%s lacks %q: %s", path, text, content)
		}
	}
	return content
}

// matches returns the first group of each match.
func matches(page, expression string) (found []string) {
	for _, match := range regexp.MustCompile(expression).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// expectPages follows a listing's links to its end. The expression must find the rows that are
// wanted, in order, on full pages.
func (s site) expectPages(start, expression string, want []string) {
	s.t.Helper()
	path, _, _ := strings.Cut(start, "?")
	next := []string{strings.TrimPrefix(start, path)}
	for rows := range slices.Chunk(want, pageSize) {
		if len(next) != 1 {
			s.t.Fatalf("%s has no link to the page with %q", start, rows)
		}
		page := s.get(path+next[0], http.StatusOK)
		if got := matches(page, expression); !slices.Equal(got, rows) {
			s.t.Errorf("%s has %q, want %q", path+next[0], got, rows)
		}
		if linksBack, isFirst := strings.Contains(page, "←"), rows[0] == want[0]; linksBack == isFirst {
			s.t.Errorf("%s links to the first page: %t", path+next[0], linksBack)
		}
		next = matches(page, `rel="next" href="([^"]+)"`)
	}
	if next != nil {
		s.t.Errorf("the last page of %s links to %s", start, next)
	}
}

func (s site) hold(ws events.Workspace, message string) {
	ledgertest.Must(s.t, s.Ledger.PublishPatterns().Update(s.t.Context(), func(set *pattern.Set) error {
		*set = pattern.Set{"*"}
		return nil
	}))
	_, err := s.Ledger.Cursor(ws).Set(s.t.Context(), record.Cursor{Hold: &record.Hold{Reason: "diverged", Message: message, Stopped: true}}, 0)
	ledgertest.Must(s.t, err)
}

func (s site) fail(id string, ws events.Workspace, message string) {
	ledgertest.Must(s.t, s.Catalog.PutFailure(s.t.Context(), record.Failure{ID: id, Stage: record.StageRender, Workspace: ws, Message: message}, nil))
}

// numbered returns count names, in order, made from a format with one number.
func numbered(format string, count int) (names []string) {
	for n := range count {
		names = append(names, fmt.Sprintf(format, n))
	}
	return names
}

// state has an instance of terraform_data.app for each key, with the given input.
func state(serial int, input, inputType any, keys ...string) []byte {
	var instances []any
	for _, key := range keys {
		instances = append(instances, map[string]any{
			"index_key": key, "attributes": map[string]any{"id": "id", "input": map[string]any{"value": input, "type": inputType}},
		})
	}
	text, _ := json.Marshal(instances)
	return fmt.Appendf(nil, `{"version":4,"serial":%d,"lineage":"lineage","resources":[{"mode":"managed","type":"terraform_data","name":"app",`+
		`"provider":"provider[\"terraform.io/builtin/terraform\"]","instances":%s}]}`, serial, text)
}

func TestAnEmptyServerSaysSoOnEachPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.get("/", http.StatusOK, "nothing waiting", "No workspace is held up.", "No job has failed.")
	s.get("/ui/workspaces", http.StatusOK, "There are no workspaces yet.")
	s.get("/ui/schemas", http.StatusOK, "No stored version lacks a schema.")
	s.get(timeline, http.StatusNotFound, "acme/prod has no versions")
	s.get(timeline+"/diff", http.StatusNotFound, "acme/prod has no versions")
}

func TestThePolicyAllowsOnlyThePagesOwnStyle(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, path := range []string{"/", timeline} {
		reply := s.request(path)
		_, style, _ := strings.Cut(reply.Body.String(), "<style>")
		style, _, _ = strings.Cut(style, "</style>")
		digest := sha256.Sum256([]byte(style))
		want := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "';"
		if got := reply.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, want) || strings.Contains(got, "script-src") {
			t.Errorf("%s has the policy %q, want %q and no script", path, got, want)
		}
	}
}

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

func TestVersionsArePagedNewestFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var ids []string
	for serial := range uint64(pageSize + 1) {
		ids = append(ids, s.Append(t, prod, ledgertest.State("lineage", serial, "value")).ID)
	}
	slices.Reverse(ids)
	s.expectPages(timeline, `Serial </span>\d+ <code class="id">([^<]+)`, ids)
}

func TestChangesArePagedAndAllAreCounted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Append(t, prod, state(1, "value", "string", numbered("%03d", 2*pageSize)...))
	s.expectPages(timeline+"/diff", `</span><code>([^<]+)`, numbered(`terraform_data.app["%03d"]`, 2*pageSize))
	s.get(timeline+"/diff?after=50", http.StatusOK, "100 added")
}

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

	const held, job = `<a href="[^"]+">([^<]+)</a> <span[^>]*>[^<]*</span> <code>diverged`, `<small>job (\S+)`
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

func TestTheTimelineShowsGrowthAndLinksToEachChange(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.StartRenderer(t)
	first := s.Append(t, prod, state(1, "first", "string", "a"))
	second := s.Append(t, prod, state(2, "second", "string", "a", "b", "c"))
	third := s.Append(t, prod, state(3, "third", "string", "a", "b"))
	encrypted := s.Append(t, prod, []byte(`{"serial":4,"lineage":"lineage","encrypted_data":"AAAA","encryption_version":"v0"}`))
	ledgertest.Eventually(t, "the renderer has seen every version", func() bool {
		for v, err := range s.Client.Versions(t.Context(), prod) {
			if err != nil || v.Render.Pending() {
				return false
			}
		}
		return true
	})

	page := s.get(timeline, http.StatusOK)
	// The encrypted version has no count, so it neither grew nor shrank.
	if got, want := matches(page, `<small class="(\w+">[^<]+)`), []string{`removed">-1`, `added">+2`}; !slices.Equal(got, want) {
		t.Errorf("the growth is %q, want %q", got, want)
	}
	if got, want := matches(page, `diff\?to=([^"]+)">Changes`), []string{third.ID, second.ID, first.ID}; !slices.Equal(got, want) {
		t.Errorf("the links lead to %q, want %q", got, want)
	}
	if bars := strings.Count(page, "<rect "); bars != 4 {
		t.Errorf("the chart has %d bars for 4 versions", bars)
	}

	s.get(timeline+"/diff?to="+first.ID, http.StatusOK, "There is no older version.", "1 added")
	s.get(timeline+"/diff?to="+third.ID, http.StatusOK, second.ID, "0 added", "2 changed", "1 removed", "<del>&#34;second&#34;</del>")
	s.get(timeline+"/diff?to="+third.ID+"&from="+first.ID, http.StatusOK, "1 added", "1 changed", "0 removed")
	s.get(timeline+"/diff?to="+third.ID+"&from="+third.ID, http.StatusOK, "No differences")
	s.get(timeline+"/diff?from=v-absent", http.StatusNotFound, "has no version")
	s.get(timeline+"/diff", http.StatusNotFound, encrypted.ID, "encrypted")
}

func TestALargeChangeIsShortened(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Append(t, prod, state(1, numbered("item-%d", 300), []string{"list", "string"}, "a"))
	if page := s.get(timeline+"/diff", http.StatusOK, "And 101 more"); strings.Count(page, "<dt>") != 200 {
		t.Errorf("the page has %d of 301 attributes, want 200", strings.Count(page, "<dt>"))
	}
	s.Append(t, prod, state(2, strings.Repeat("é", 1<<16), "string", "a"))
	s.Append(t, prod, state(3, "short", "string", "a"))
	if page := s.get(timeline+"/diff", http.StatusOK, "é… (126 KiB more)"); len(page) > 8<<10 {
		t.Errorf("the page has %d bytes", len(page))
	}
}

func TestTextFromStatesAndUsersIsEscaped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// U+202E reverses the text that follows it.
	const markup, escaped, override = `"><script>`, `&gt;&lt;script&gt;`, "\u202e"
	s.Append(t, prod, state(1, markup+override, "string", markup+override))
	s.hold(prod, markup+override)
	s.fail("f", prod, "`"+markup+override+"`")
	head, err := s.Ledger.Head(t.Context(), prod)
	ledgertest.Must(t, err)
	ledgertest.Must(t, s.Ledger.SetLock(t.Context(), head, &record.Lock{ID: "lock", Who: markup + override, Operation: markup + override}))

	for _, c := range []struct {
		path           string
		status, places int
	}{
		{"/", http.StatusOK, 2},
		{"/ui/workspaces", http.StatusOK, 1},
		{"/ui/workspaces?q=" + url.QueryEscape(markup), http.StatusOK, 2},
		{timeline, http.StatusOK, 3},
		{timeline + "/diff", http.StatusOK, 2},
		{timeline + "/diff?to=" + url.QueryEscape(markup+override), http.StatusNotFound, 1},
	} {
		page := s.get(c.path, c.status)
		if strings.Contains(page, "<script") || strings.Contains(page, override) || strings.Count(page, escaped) != c.places {
			t.Errorf("%s: want the text only in escaped form, %d times: %s", c.path, c.places, page)
		}
	}
}
