package backfill_test

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const secret = "hook-secret"

var watching = []string{"STATEMILL_WATCH=acme/prod*", "STATEMILL_WATCH_INTERVAL=30ms", "STATEMILL_WATCH_RATE=0"}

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

// awaitPolls returns once the platform has been polled n more times.
func awaitPolls(t *testing.T, s *stack.Stack, n int) {
	t.Helper()
	const step = platformtest.StepListWorkspaces
	n += requests(s, step)
	ledgertest.Eventually(t, "the platform is asked again", func() bool { return requests(s, step) >= n })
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

func TestWhatStatemillPublishedIsNotTakenInAgain(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: append(slices.Clone(watching), "STATEMILL_PUBLISH=acme")})
	s.Platform.CreateWorkspace(prod)
	// The receipt follows the unlock, so until then only its bytes show whose the version is.
	reached, release := s.Platform.Pause(platformtest.Fault{Step: platformtest.StepUnlock})
	s.Push(prod, state(1))
	<-reached
	awaitPolls(t, s, 3)
	equal(t, "a backfill before the receipt", outcomes(load(t, s, 0, "platform", prod)), [4]int{0, 1, 0, 0})
	release()
	s.Await(prod, s.Push(prod, state(2)).ID, stack.Published)
	awaitPolls(t, s, 3)

	downloads := requests(s, platformtest.StepDownload)
	equal(t, "a backfill after it", outcomes(load(t, s, 0, "platform", prod)), [4]int{0, 2, 0, 0})
	equal(t, "its downloads", requests(s, platformtest.StepDownload), downloads)

	foreign, err := s.Platform.Write(prod, state(3))
	stack.Must(t, err)
	s.Await(prod, foreign.ID, stack.Rendered)
	equal(t, "serials", serials(s, prod), []uint64{1, 2, 3})
	equal(t, "the current version's serial", s.Await(prod, "latest", stack.Rendered).Serial, 3)
	equal(t, "the head", s.Send(stack.AdminToken, "GET /v1/workspaces/acme/prod/state", "").Body, string(state(2)))
}

func TestOneReplicaPollsAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Split: true, Env: append(slices.Clone(watching), "STATEMILL_LEASE=3s", "STATEMILL_HOOK_SECRET="+secret)})
	const leads = "this replica follows the sources"
	ledgertest.Eventually(t, "the first replica leads", func() bool { return strings.Contains(s.Ingest.Log(), leads) })
	first, second := s.Ingest, s.Start("ingest")
	s.Ingest = second

	ids := seed(s, "acme/unwatched", 1)
	body, signature := platformtest.Notification(secret, "acme/unwatched", "run-1")
	equal(t, "the other replica's reply", notify(t, second.Address, body, signature), http.StatusOK)
	s.Await("acme/unwatched", ids[0], stack.Rendered)
	awaitPolls(t, s, 10)
	if strings.Contains(second.Log(), leads) {
		t.Fatal("both replicas follow the platform")
	}

	first.Kill()
	s.Await(prod, seed(s, prod, 1)[0], stack.Rendered)
	contains(t, second.Log(), leads)
}
