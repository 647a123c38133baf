package server

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
	"github.com/statemill/statemill/internal/loader"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/internal/worker"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	anyRole  = "redacted read write schemas admin"
	readers  = "read write admin"
	writers  = "write admin"
	curators = "schemas admin"
	admins   = "admin"
	// The signature takes the token's place.
	nobody = ""
)

// allowed is written out by hand, so that a new route fails the test until someone has decided who may use it.
var allowed = map[string]string{
	"GET /{$}": anyRole, "GET /ui/schemas": anyRole, "GET /ui/workspaces": anyRole,
	"GET /ui/workspaces/{org}/{name}": anyRole, "GET /ui/workspaces/{org}/{name}/diff": anyRole,

	"GET /v1/status": anyRole, "GET /v1/find": anyRole, "GET /v1/workspaces": anyRole,
	"GET /v1/failures": anyRole, "POST /v1/failures/{id}/retry": writers, "DELETE /v1/failures/{id}": admins,
	"POST /v1/events": writers, "POST /v1/hooks/platform": nobody,
	"GET /v1/schemas": anyRole, "GET /v1/schemas/missing": anyRole, "GET /v1/schemas/wants": anyRole,
	"POST /v1/schemas": curators, "POST /v1/schemas/fits": curators,
	"GET /v1/tokens": admins, "POST /v1/tokens": admins, "DELETE /v1/tokens/{token}": admins, "GET /v1/verify": admins,

	"GET WS": anyRole, "DELETE WS": admins, "GET WS/versions": anyRole, "DELETE WS/versions": admins,
	"GET WS/state": readers, "POST WS/state": writers, "LOCK WS/state": writers, "UNLOCK WS/state": writers,
	"POST WS/adopt": writers, "POST WS/resume": writers, "POST WS/history": writers,
	"GET WS/known": anyRole, "GET WS/log": anyRole, "GET WS/pins": anyRole, "PUT WS/pins": curators,

	"GET VERSION": anyRole, "GET VERSION/report": anyRole, "GET VERSION/diff": anyRole, "GET VERSION/fits": curators,
	"GET VERSION/raw": readers, "GET VERSION/json": readers, "POST VERSION/skip": writers, "POST VERSION/rerender": writers,
}

const secret = "planted-secret-value"

type fixture struct {
	*Server
	t    *testing.T
	logs *observer.ObservedLogs
}

// newFixture has one version of acme/prod, with a sensitive output.
func newFixture(t *testing.T) fixture {
	env := ledgertest.New(t)
	core, logs := observer.New(zap.InfoLevel)
	v := env.Append(t, events.Workspace{Org: "acme", Name: "prod"},
		[]byte(`{"version":4,"serial":1,"lineage":"l","outputs":{"o":{"value":"`+secret+`","type":"string","sensitive":true}}}`))
	doc := ledgertest.Spool(t, []byte(`"`+secret+`"`))
	if err := env.Catalog.PutRender(t.Context(), v, record.Render{Fidelity: jsonstate.Exact, Size: doc.Size(), SHA256: doc.SHA256()}, &jsonstate.Report{}, doc); err != nil {
		t.Fatal(err)
	}
	schemas := schemacache.New(env.Blobs, schemacache.Options{})
	return fixture{t: t, logs: logs, Server: New(Config{
		Ledger: env.Ledger, Catalog: env.Catalog, Schemas: schemas, Loader: &loader.Loader{Catalog: env.Catalog, Schemas: schemas},
		Ingester: ingest.New(ingest.Config{Ledger: env.Ledger, Catalog: env.Catalog, Workers: worker.NewPool(env.Ledger, worker.Config{}, zap.NewNop(), nil), Log: zap.NewNop(), MaxSize: 1 << 20}),
		Tokens:   auth.New("first", env.Blobs),
		Log:      zap.New(core), Metrics: prometheus.NewRegistry(), ClientTimeout: time.Second, Hooks: Hooks{Secret: "hook"},
	})}
}

func (f fixture) token(role string, workspaces pattern.Pattern) string {
	token, err := f.Tokens.Create(f.t.Context(), record.Token{Name: "as-" + role, Role: role, Workspaces: workspaces})
	if err != nil {
		f.t.Fatal(err)
	}
	return token
}

// call fills in a route's pattern. A deletion is only ever a dry run.
func (f fixture) call(token, pattern, query, body string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(strings.NewReplacer("{org}", "acme", "{name}", "prod", "{id}", "latest", "{token}", "none", "{$}", "").Replace(pattern), " ")
	req, reply := httptest.NewRequest(method, path+"?dry_run=true&address=output.o&type=x&"+query, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Authorization", "Bearer "+token)
	f.ServeHTTP(reply, req)
	return reply
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	if len(f.routes()) != len(allowed) {
		t.Errorf("there are %d routes, and %d in the table", len(f.routes()), len(allowed))
	}
	tokens := map[string]string{"none": "", "unknown": auth.NewSecret()}
	for role := range strings.FieldsSeq(anyRole) {
		tokens[role] = f.token(role, "*")
	}
	for _, route := range f.routes() {
		roles, listed := allowed[strings.NewReplacer(versionPath, "VERSION", workspacePath, "WS").Replace(route.pattern)]
		if !listed {
			t.Errorf("%s is not in the table", route.pattern)
		}
		for role, token := range tokens {
			refusal := http.StatusForbidden
			if role == "none" || role == "unknown" || roles == nobody {
				refusal = http.StatusUnauthorized
			}
			got := f.call(token, route.pattern, "from=acme/prod@latest", "")
			refused := got.Code == http.StatusUnauthorized || got.Code == http.StatusForbidden
			if may := slices.Contains(strings.Fields(roles), role); may == refused || !may && got.Code != refusal || got.Code >= 500 {
				t.Errorf("%s as %s: %d %s", route.pattern, role, got.Code, got.Body)
			}
			if strings.Contains(got.Body.String(), secret) && (roles != readers || refused) {
				t.Errorf("%s shows a secret to %s", route.pattern, role)
			}
		}
	}
	if got := f.call(tokens["redacted"], "GET "+versionPath+"/json", "redact=true", ""); got.Code != http.StatusOK || strings.Contains(got.Body.String(), secret) {
		t.Errorf("redacted JSON state: %d %s", got.Code, got.Body)
	}
	// Three routes give secrets, and three roles may use them.
	if reads := f.logs.FilterMessage("unredacted state was read"); reads.Len() != 9 || reads.FilterField(zap.String("token", "as-write")).Len() != 3 {
		t.Errorf("the log of reads is %v", reads.All())
	}
}

func TestATokenLearnsNothingOfOtherWorkspaces(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	token := f.token("admin", "acme/staging-*")
	event, err := events.Persist{Workspace: events.Workspace{Org: "acme", Name: "prod"}, State: ledgertest.State("l", 2, "x")}.Encode()
	if err != nil {
		t.Fatal(err)
	}
	for _, route := range f.routes() {
		got := f.call(token, route.pattern, "", string(event))
		confined := strings.Contains(route.pattern, "{org}") || regexp.MustCompile(`/v1/(tokens|verify|events)`).MatchString(route.pattern)
		if confined && got.Code != http.StatusForbidden || !confined && strings.Contains(got.Body.String(), "acme/prod") {
			t.Errorf("%s: %d %s", route.pattern, got.Code, got.Body)
		}
	}
}

func TestTheManualHasEveryRoute(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/api.md")
	if err != nil {
		t.Fatal(err)
	}
	for route := range allowed {
		if page := strings.HasPrefix(route, "GET /ui/") || route == "GET /{$}"; !page && !strings.Contains(string(manual), "`"+route+"`") {
			t.Errorf("docs/api.md lacks %s", route)
		}
	}
}
