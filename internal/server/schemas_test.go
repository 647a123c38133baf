package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// thingSchema describes the instance that stateOf leaves undescribed.
func thingSchema(sensitive bool) string {
	return fmt.Sprintf(`{"format_version":"1.0","provider_schemas":{"example.com/acme/payroll":{"resource_schemas":{
		"payroll_thing":{"block":{"attributes":{"id":{"type":"string","optional":true,"sensitive":%t}}}}}}}}`, sensitive)
}

const fetcherToken = "the-fetchers-token"

func TestOnlyATokenForEveryWorkspaceChangesTheSchemas(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "payroll")
	f.Handler.Tokens.AcceptFetcher(fetcherToken)
	team, everywhere := f.token("admin", "acme/*"), f.token("schemas", "*")
	const add, remove, pin, release = "POST /v1/schemas", "DELETE /v1/schemas", "pin=example.com/acme/payroll=", "release=example.com/acme/payroll@"
	for _, step := range []struct {
		token, route, query string
		sensitive           bool
		status              int
		revealed            bool
	}{
		{team, add, pin + "1.0.0", false, http.StatusForbidden, false},
		{team, add, "unversioned", false, http.StatusForbidden, false},
		// A run's schemas are a team's work, even if an admin loads them.
		{everywhere, add, "unversioned", false, http.StatusOK, false},
		{fetcherToken, add, pin + "1.0.0", true, http.StatusOK, false},
		// The newest version that fits is chosen, but the mark of the other one still counts.
		{everywhere, add, pin + "2.0.0", false, http.StatusOK, false},
		{team, add, pin + "1.0.0&replace", false, http.StatusForbidden, false},
		{fetcherToken, add, pin + "1.0.0&replace", false, http.StatusForbidden, false},
		{team, remove, release + "1.0.0", false, http.StatusForbidden, false},
		{fetcherToken, remove, release + "1.0.0", false, http.StatusForbidden, false},
		{everywhere, remove, release + "1.0.0", false, http.StatusOK, true},
		{everywhere, remove, release + "1.0.0", false, http.StatusNotFound, true},
		{everywhere, remove, release, false, http.StatusBadRequest, true},
		{everywhere, add, pin + "2.0.0&replace", true, http.StatusOK, false},
	} {
		if got := f.call(step.token, step.route, "", step.query, thingSchema(step.sensitive)); got.Code != step.status {
			t.Errorf("%s?%s: got %d %s, want %d", step.route, step.query, got.Code, got.Body, step.status)
		}
		got := f.call(servertest.AdminToken, "GET VERSION/json", "payroll", "redact&min_fidelity=partial", "").Body.String()
		if strings.Contains(got, secret) != step.revealed || !strings.Contains(got, "payroll_thing") {
			t.Errorf("after %s?%s: %s", step.route, step.query, got)
		}
	}
	logged := func(message, token string) int {
		return f.Logs.FilterMessage(message).FilterField(zap.String("provider", "example.com/acme/payroll")).FilterField(zap.String("token", token)).Len()
	}
	if logged("a schema was imported", "as-schemas") != 3 || logged("a schema was imported", "fetcher") != 1 || logged("a schema was deleted", "as-schemas") != 1 {
		t.Errorf("want each change logged with its token: %v", f.Logs.FilterMessageSnippet("a schema").All())
	}
}

func TestTheFetchersTokenMayOnlyFetch(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "payroll")
	f.Handler.Tokens.AcceptFetcher(fetcherToken)
	own := []string{
		"GET /v1/schemas", "POST /v1/schemas", "GET /v1/schemas/wants", "GET VERSION/fits", "DELETE VERSION/want", "GET /v1/schemas/fetcher", "PUT /v1/schemas/fetcher",
	}
	for _, route := range f.routes() {
		got := f.call(fetcherToken, route, "payroll", "redact", "")
		refused := got.Code == http.StatusForbidden || got.Code == http.StatusUnauthorized
		if refused == slices.Contains(own, route) || containsAny(got.Body.String(), secret, "id-of-payroll") {
			t.Errorf("%s: %d %s", route, got.Code, got.Body)
		}
	}
	signIn := f.send("", "POST /ui/sign-in", strings.NewReplacer(), "", "token="+fetcherToken, "Content-Type", "application/x-www-form-urlencoded")
	if signIn.Code != http.StatusForbidden {
		t.Errorf("signing in: %d", signIn.Code)
	}
	if _, err := f.Client.CreateToken(t.Context(), api.Token{Name: "another", Role: "fetcher", Workspaces: "acme/*"}); api.StatusOf(err) != http.StatusBadRequest {
		t.Errorf("creating a token with its role: %v", err)
	}
}

func TestAnExactVersionFollowsItsSchemaThroughAReplacementAndADeletion(t *testing.T) {
	t.Parallel()
	s, ctx, ws := servertest.New(t), t.Context(), workspace("payroll")
	opts := schemacache.ImportOptions{Pins: schemacache.Pins{"example.com/acme/payroll": "1.0.0"}, Replace: true}
	upload := func(sensitive bool) {
		_, err := s.Client.ImportSchemas(ctx, []byte(thingSchema(sensitive)), opts)
		ledgertest.Must(t, err)
	}
	await := func(fidelity jsonstate.Fidelity, marked bool) {
		t.Helper()
		ledgertest.Eventually(t, fmt.Sprint("the version is ", fidelity, ", and marked: ", marked), func() bool {
			f := fixture{Server: s, t: t}
			report, doc := f.call(servertest.AdminToken, "GET VERSION/report", "payroll", "", ""), f.call(servertest.AdminToken, "GET VERSION/json", "payroll", "", "")
			var stored jsonstate.Report
			return json.Unmarshal(report.Body.Bytes(), &stored) == nil && stored.Fidelity == fidelity && strings.Contains(doc.Body.String(), `"id":true`) == marked
		})
	}
	upload(false)
	ledgertest.Must(t, s.Client.SetPins(ctx, ws, opts.Pins))
	s.StartRenderer(t)
	pushed := fixture{Server: s, t: t}.call(servertest.AdminToken, "POST WS/state", "payroll", "", `{"version":4,"serial":1,"lineage":"lineage","resources":[
		{"mode":"managed","type":"payroll_thing","name":"app","provider":"provider[\"example.com/acme/payroll\"]","instances":[{"attributes":{"id":"one"}}]}]}`)
	if pushed.Code != http.StatusOK {
		t.Fatal(pushed.Body)
	}
	await(jsonstate.Exact, false)
	upload(true)
	await(jsonstate.Exact, true)
	ledgertest.Must(t, s.Client.DeleteSchema(ctx, "example.com/acme/payroll", "1.0.0"))
	await(jsonstate.Partial, true)
	upload(false)
	await(jsonstate.Exact, false)
}
