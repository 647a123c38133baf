package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/server/servertest"
)

// thingSchema describes the instance that stateOf leaves undescribed.
func thingSchema(sensitive bool) string {
	return fmt.Sprintf(`{"format_version":"1.0","provider_schemas":{"example.com/acme/payroll":{"resource_schemas":{
		"payroll_thing":{"block":{"attributes":{"id":{"type":"string","optional":true,"sensitive":%t}}}}}}}}`, sensitive)
}

func TestOnlyATokenForEveryWorkspaceCanRemoveASchemasMark(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "payroll")
	team := f.token("schemas", "teama/*")
	upload := func(token, query string, sensitive bool, status int, revealed bool) {
		t.Helper()
		if got := f.call(token, "POST /v1/schemas", "", "pin=example.com/acme/payroll="+query, thingSchema(sensitive)); got.Code != status {
			t.Errorf("%s: got %d %s, want %d", query, got.Code, got.Body, status)
		}
		if got := f.call(servertest.AdminToken, "GET VERSION/json", "payroll", "redact", "").Body.String(); strings.Contains(got, secret) != revealed || !strings.Contains(got, "payroll_thing") {
			t.Errorf("after %s: %s", query, got)
		}
	}
	upload(team, "1.0.0", true, http.StatusOK, false)
	upload(team, "1.0.0&replace", false, http.StatusForbidden, false)
	// The newest version that fits is chosen, but the mark of the other one still counts.
	upload(team, "2.0.0", false, http.StatusOK, false)
	upload(f.token("admin", "*"), "1.0.0&replace", false, http.StatusOK, true)

	imports := f.Logs.FilterMessage("a schema was imported").FilterField(zap.String("provider", "example.com/acme/payroll"))
	if imports.FilterField(zap.String("token", "as-schemas")).Len() != 2 || imports.FilterField(zap.String("token", "as-admin")).Len() != 1 {
		t.Errorf("want each import logged with its token: %v", imports.All())
	}
}
