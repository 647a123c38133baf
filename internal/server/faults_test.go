package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
)

// Terraform takes a 404 for an empty workspace, and a script takes a short listing for a whole one.
func TestAStoreFaultIsNeverAnsweredAsMissingData(t *testing.T) {
	t.Parallel()
	// An index would meet the faults in place of the requests.
	f := fillFixture(t, servertest.New(t), "payroll")
	for _, route := range []string{
		"GET WS/state", "GET WS", "GET WS/versions", "GET WS/pins", "GET VERSION", "GET VERSION/raw", "GET VERSION/json", "GET VERSION/report",
		"GET /v1/workspaces", "GET /v1/status", "GET /v1/failures", "GET /v1/schemas/missing", "GET /v1/schemas/wants",
		"GET /{$}", "GET /ui/schemas", "GET /ui/workspaces", "GET /ui/workspaces/{org}/{name}", "GET /ui/workspaces/{org}/{name}/diff",
		"GET /ui/workspaces/{org}/{name}/versions", "GET /ui/workspaces/{org}/{name}/resource", "GET /ui/search",
	} {
		// The first request may cache the workspace's marks, and gives its whole answer even if it cannot.
		f.call(servertest.AdminToken, route, "payroll", "", "")
		for call := int64(0); ; call++ {
			f.Faults.Inject(blobtest.Fault{Skip: call})
			got := f.call(servertest.AdminToken, route, "payroll", "", "")
			if !f.Faults.Heal() {
				if call == 0 || got.Code != http.StatusOK {
					t.Errorf("%s made %d calls to the store, and got %d %s", route, call, got.Code, got.Body)
				}
				break
			}
			if got.Code != http.StatusServiceUnavailable || strings.Contains(got.Body.String(), blobtest.ErrInjected.Error()) {
				t.Errorf("%s with a fault in call %d: got %d %s, want 503 without the cause", route, call, got.Code, got.Body)
			}
		}
	}
}
