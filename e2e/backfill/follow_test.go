package backfill_test

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const secret = "hook-secret"

func notify(t *testing.T, url string, body []byte, signature string) int {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/hooks/platform", bytes.NewReader(body))
	stack.Must(t, err)
	req.Header.Set(platformtest.SignatureHeader, signature)
	resp, err := http.DefaultClient.Do(req)
	stack.Must(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestNotifications(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_HOOK_SECRET=" + secret, "TFE_TOKEN=" + platformtest.ReadOnlyToken}})
	seed(s, prod, 1)
	s.Platform.AddRun(prod, platformtest.Run{ID: "run-1", Schemas: fleet.Schemas()})
	id := s.Platform.Seed(prod, platformtest.Past{Serial: 2, Run: "run-1", State: func() []byte { return awsState(2) }})

	body, signature := platformtest.Notification(secret, prod, "run-1")
	_, otherKey := platformtest.Notification("another", prod, "run-1")
	for _, wrong := range []string{"", "text", signature[:64], otherKey} {
		equal(t, "the reply to a bad signature", notify(t, s.URL(), body, wrong), http.StatusUnauthorized)
	}
	equal(t, "the reply to a changed body", notify(t, s.URL(), append(body, ' '), signature), http.StatusUnauthorized)
	verification, itsSignature := platformtest.Notification(secret, "", "")
	equal(t, "the reply to a verification", notify(t, s.URL(), verification, itsSignature), http.StatusOK)
	nameless := bytes.Replace(verification, []byte("verification"), []byte("run:completed"), 1)
	equal(t, "the reply to a run with no workspace", notify(t, s.URL(), nameless, platformtest.Sign(secret, nameless)), http.StatusBadRequest)
	equal(t, "requests so far", s.Platform.Requests().API, 0)

	equal(t, "the reply", notify(t, s.URL(), body, signature), http.StatusOK)
	if v := s.Await(prod, id, stack.Rendered); v.Live || v.RunID != "run-1" || v.Render.Fidelity != "exact" {
		t.Errorf("the run's version is %+v", v)
	}
	equal(t, "serials", serials(s, prod), []uint64{2})
	equal(t, "downloads", requests(s, platformtest.StepDownload), 1)
	onlyReads(t, s)
}

func TestWithNoSecretEveryNotificationIsRefused(t *testing.T) {
	t.Parallel()
	body, signature := platformtest.Notification("", prod, "run-1")
	equal(t, "the reply", notify(t, stack.Run(t, stack.Options{}).URL(), body, signature), http.StatusUnauthorized)
}
