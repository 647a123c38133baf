package backfill_test

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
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

func TestFailuresArePrintedAndSetTheExitCode(t *testing.T) {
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

func TestBadArgumentsFailAtOnce(t *testing.T) {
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

func TestAttachAndMissingSchemasArePrinted(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	seed(s, prod, 1)
	configuration, err := platformtest.Archive(fstest.MapFS{".terraform.lock.hcl": {Data: []byte(fleet.LockFile)}})
	stack.Must(t, err)
	s.Platform.AddRun(prod, platformtest.Run{ID: "run-1", Configuration: configuration})
	for _, p := range []platformtest.Past{past(2, state), past(3, awsState)} {
		p.TakesJSON, p.Run = true, "run-1"
		s.Platform.Seed(prod, p)
	}
	contains(t, s.CLI("backfill", "platform", prod, "--wait"), fleet.Provider+" "+fleet.Version+", for 1 version", "`statemill status` says whether it is being fetched")
	onlyReads(t, s)
	equal(t, "counts", load(t, s, 0, "platform", prod, "--attach").Attach, map[string]int{"attached": 1, "not_offered": 1, "withheld": 1})
	contains(t, s.CLI("backfill", "platform", prod, "--attach", "--min-fidelity=partial"), "On the platform: 1 attached, 1 had json, 1 not offered")
}
