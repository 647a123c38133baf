package backfill_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/platform/platformtest"
)

func TestAPlatformBackfillOnlyReadsAndDownloadsOnce(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	head := s.Push(prod, state(40))
	seed(s, "acme/dev", 1)
	seed(s, "other/prod", 1)
	ids := seed(s, prod, 2)
	for serial, status := range []string{platformtest.StatusDeleted, "backing_data_soft_deleted", platformtest.StatusDiscarded, "", platformtest.StatusPending} {
		p := past(3+serial, state)
		p.Status, p.Run = status, "run-1"
		ids = append(ids, s.Platform.Seed(prod, p))
	}

	planned := s.Try("backfill", "platform", "acme/p*", "--dry-run")
	contains(t, planned.Out, prod+"  "+ids[5], ids[1], ids[0], "2019-03-04 06:06:07Z")
	contains(t, planned.Err, "would load 3 versions (0 already present, 4 skipped)")
	equal(t, "downloads in a dry run", requests(s, platformtest.StepDownload)+requests(s, platformtest.StepRunSchemas), 0)
	equal(t, "serials after a dry run", serials(s, prod), []uint64{40})

	summary := load(t, s, 0, "platform", "acme/p*", "--wait")
	equal(t, "outcomes", outcomes(summary), [4]int{3, 0, 4, 0})
	equal(t, "skips", summary.Skipped, map[string]int{"deleted": 2, "discarded": 1, "pending": 1})
	equal(t, "fidelity", summary.Fidelity, map[string]int{"exact": 3})
	equal(t, "serials", serials(s, prod), []uint64{1, 2, 6, 40})
	v := s.Versions(prod)[1]
	if v.ID != ids[5] || v.RunID != "run-1" || !v.Time.Equal(past(6, nil).CreatedAt) || v.Live || v.Source != (api.Source{Kind: api.FromPlatform, ID: ids[5]}) {
		t.Errorf("serial 6 is %+v", v)
	}
	equal(t, "raw state", s.CLI("get", prod, ids[0], "--raw"), string(state(1)))
	equal(t, "the head", s.Await(prod, "latest", stack.Rendered).ID, head.ID)

	contains(t, s.CLI("backfill", "platform", "a*", "--wait"), "2 workspaces: 1 loaded, 3 already present, 4 skipped, 0 failed", "JSON state: 4 exact")
	equal(t, "downloads", requests(s, platformtest.StepFetch), 4)
	onlyReads(t, s)
}

func TestPagesAreReadFullyWhileVersionsArrive(t *testing.T) {
	t.Parallel()
	for _, oldestFirst := range []bool{false, true} {
		s := stack.Run(t, stack.Options{Platform: platformtest.Options{OldestFirst: oldestFirst}})
		seed(s, prod, 230)
		for w := range 110 {
			seed(s, fmt.Sprintf("acme/w%d", w), 1)
		}
		var serial atomic.Int64
		s.Platform.Inject(platformtest.Fault{Step: platformtest.StepListVersions, Workspace: prod, Skip: 1, Times: 2, Hook: func(context.Context) {
			s.Platform.Seed(prod, past(230+int(serial.Add(1)), state))
		}})
		equal(t, "versions listed", strings.Count(s.CLI("backfill", "platform", "acme", "--dry-run", "--json", "--rate=0"), "\n"), 232+110)
	}
}

func TestOneBadVersionStopsNothing(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	ids := seed(s, prod, 3)
	cut := s.Platform.Seed(prod, past(4, func(serial int) []byte { return state(serial)[:70] }))
	seed(s, "acme/hidden", 1)
	s.Platform.Inject(platformtest.Fault{Step: platformtest.StepListVersions, Workspace: "acme/hidden", Status: http.StatusNotFound})
	s.Platform.Inject(platformtest.Fault{Step: platformtest.StepDownload, Times: 1, Hook: func(context.Context) {
		s.Platform.SetStatus(ids[0], platformtest.StatusDeleted)
	}})

	result := s.Try("backfill", "platform", "acme")
	equal(t, "exit code", result.Code, 1)
	contains(t, result.Out, "2 loaded, 0 already present, 1 skipped, 2 failed", cut+" (acme/prod): the state is cut off", "acme/hidden: could not list", "Skipped: 1 deleted")
	equal(t, "serials", serials(s, prod), []uint64{2, 3})
}

func TestWhatCannotWorkFailsAtOnce(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	seed(s, prod, 1)
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"platform", "acme", "--tfe-token=wrong"}, 1, "check that TFE_TOKEN is valid"},
		{[]string{"platform", "acme", "--tfe-token="}, 1, "set TFE_TOKEN"},
		{[]string{"platform", "acme", "--token=wrong"}, 1, "the token is missing or not valid"},
		{[]string{"platform", "acme/dev-*"}, 1, "no workspace that matches acme/dev-*"},
		{[]string{"platform", "acme/dev"}, 1, "404"},
		{[]string{"platform", "acme/["}, 2, "not a workspace pattern"},
		{[]string{"platform", "acme", "--workers=0"}, 2, "--workers"},
		{[]string{"dir", t.TempDir()}, 1, "has no state files"},
		{[]string{"dir", "absent"}, 1, "no such file"},
		{[]string{"dir", t.TempDir(), "--map=nothing"}, 2, "REGEXP=NAME"},
		{[]string{"dir", t.TempDir(), "--org=a/b"}, 2, "--org"},
		{[]string{"bucket", "states"}, 1, "s3://"},
	} {
		if result := s.Try(append([]string{"backfill"}, c.args...)...); result.Code != c.code || !strings.Contains(result.Err, c.want) {
			t.Errorf("%v: exit %d\n%s", c.args, result.Code, result.Err)
		}
	}
}

func TestAnInterruptedBackfillSaysHowFarItGot(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	seed(s, prod, 5)
	reached, _ := s.Platform.Pause(platformtest.Fault{Step: platformtest.StepDownload, Skip: 2})
	var output bytes.Buffer
	cmd := s.Command("backfill", "platform", prod, "--workers=1")
	cmd.Stdout, cmd.Stderr = &output, &output
	stack.Must(t, cmd.Start())
	<-reached
	stack.Must(t, cmd.Process.Signal(os.Interrupt))
	if cmd.Wait() == nil {
		t.Error("it exited with 0")
	}
	contains(t, output.String(), "2 loaded", "0 failed, 3 remaining", "again to resume")
	equal(t, "outcomes", outcomes(load(t, s, 0, "platform", prod)), [4]int{3, 2, 0, 0})
}

// The proxy answers as a server with a full queue does, for longer than one call would wait, and
// then as a load balancer does during a restart.
func TestABusyServerCostsNoSecondDownload(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	seed(s, prod, 1)
	target, err := url.Parse(s.URL())
	stack.Must(t, err)
	var posts atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodPost || posts.Add(1) > 13:
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
		case posts.Load() > 11:
			w.WriteHeader(http.StatusBadGateway)
		default:
			w.Header().Set("Retry-After", "0")
			http.Error(w, `{"code":"unavailable","message":"the queue is full"}`, http.StatusServiceUnavailable)
		}
	}))
	defer proxy.Close()
	result := s.Try("backfill", "platform", prod, "--json", "--server", proxy.URL)
	equal(t, "outcomes", outcomes(summaryOf(t, result, 0)), [4]int{1, 0, 0, 0})
	contains(t, result.Err, "waiting for the server: the queue is full")
	equal(t, "downloads", requests(s, platformtest.StepFetch), 1)
}

func TestAttach(t *testing.T) {
	t.Parallel()
	offering := func(serial int, content func(int) []byte) platformtest.Past {
		p := past(serial, content)
		p.TakesJSON = true
		return p
	}
	t.Run("where the platform offers it", func(t *testing.T) {
		t.Parallel()
		s := stack.Run(t, stack.Options{})
		seed(s, prod, 1)
		id := s.Platform.Seed(prod, offering(2, state))
		s.Platform.Seed(prod, offering(3, awsState))
		equal(t, "without --attach", load(t, s, 0, "platform", prod, "--wait").Attach, nil)
		onlyReads(t, s)

		s.Platform.Inject(platformtest.Fault{Step: platformtest.StepUploadJSON, Times: 1, At: platformtest.After, Drop: true})
		equal(t, "counts", load(t, s, 0, "platform", prod, "--attach").Attach, map[string]int{"attached": 1, "not_offered": 1, "withheld": 1})
		equal(t, "JSON state", string(s.Platform.Versions(prod)[1].JSON), s.CLI("get", prod, id))
		contains(t, s.CLI("backfill", "platform", prod, "--attach", "--min-fidelity=partial"), "On the platform: 1 attached, 1 had json, 1 not offered")
		equal(t, "uploads", s.Platform.Requests().ByMethod["PUT"], 2)
		equal(t, "other writes", s.Platform.Requests().ByMethod["POST"], 0)
	})
	t.Run("where it discards the upload", func(t *testing.T) {
		t.Parallel()
		s := stack.Run(t, stack.Options{Platform: platformtest.Options{DiscardJSON: true}})
		s.Platform.CreateWorkspace(prod)
		s.Platform.Seed(prod, offering(1, state))
		contains(t, s.CLI("backfill", "platform", prod, "--attach"), "On the platform: 1 not kept, 0 attached")
	})
}
