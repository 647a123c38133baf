package backfill_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

var prod = events.Workspace{Org: "acme", Name: "prod"}

// fixture is a job that loads the workspace prod from a stand-in platform.
type fixture struct {
	*servertest.Server
	t        *testing.T
	platform *platformtest.Server
	from     source.Platform
	job      *backfill.Job
}

func newFixture(t *testing.T, opts platformtest.Options) fixture {
	t.Parallel()
	f := fixture{Server: servertest.New(t), t: t, platform: platformtest.Start(opts)}
	t.Cleanup(f.platform.Close)
	f.platform.CreateWorkspace(prod.String())
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { f.Handler.ServeHTTP(noRetryAfter{w}, r) }))
	t.Cleanup(listener.Close)
	c, err := client.New(listener.URL, servertest.AdminToken)
	ledgertest.Must(t, err)
	server, err := c.Retrying(t.Context(), t.Logf)
	ledgertest.Must(t, err)
	remote, err := platform.New(platform.Config{Address: f.platform.URL, Token: platformtest.Token})
	ledgertest.Must(t, err)
	t.Cleanup(remote.Close)
	f.from = source.Platform{Client: remote, Workspaces: "acme", Store: server, Workers: 1, Notef: t.Logf}
	f.job = &backfill.Job{Server: server, Progress: &progress{t: t}, Workers: 1}
	return f
}

// noRetryAfter saves the client from waiting whole seconds after a fault in the server.
type noRetryAfter struct{ http.ResponseWriter }

func (w noRetryAfter) WriteHeader(status int) {
	w.Header().Del("Retry-After")
	w.ResponseWriter.WriteHeader(status)
}

// progress checks that each phase that succeeds advances as often as it announced.
type progress struct {
	t        *testing.T
	advanced atomic.Int64
}

func (p *progress) During(doing string, total int, work func() error) error {
	p.advanced.Store(0)
	err := work()
	if err == nil {
		equal(p.t, "progress in "+doing, p.advanced.Load(), int64(total))
	}
	return err
}

func (p *progress) Advance()             { p.advanced.Add(1) }
func (p *progress) Notef(string, ...any) {}

// state has no resources, so it is exact with no schema.
func state(serial uint64) []byte { return ledgertest.State("one", serial, "text") }

// awsState needs a schema.
func awsState(serial uint64) []byte { return fleet.State{Instances: 3, Serial: serial}.Bytes() }

// seed adds the newest version to the platform, and returns its ID.
func (f fixture) seed(content []byte, p platformtest.Past) string {
	p.Serial = int64(len(f.platform.Versions(prod.String())) + 1)
	p.CreatedAt, p.State = time.Unix(1e9+p.Serial, 0), func() []byte { return content }
	return f.platform.Seed(prod.String(), p)
}

func (f fixture) try(ctx context.Context) (backfill.Summary, error) {
	f.t.Helper()
	items, err := f.job.Plan(ctx, f.from)
	ledgertest.Must(f.t, err)
	return f.job.Run(ctx, items)
}

func (f fixture) run() backfill.Summary {
	f.t.Helper()
	summary, err := f.try(f.t.Context())
	ledgertest.Must(f.t, err)
	return summary
}

type counts struct{ Loaded, Present, Skipped, Failed, Remaining int }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestTheSummaryOfNothingHasNoNulls(t *testing.T) {
	t.Parallel()
	text, err := json.Marshal(backfill.Summarize(nil))
	ledgertest.Must(t, err)
	equal(t, "the summary", string(text), `{"workspaces":0,"outcomes":{"loaded":0,"present":0,"skipped":0,"failed":0,"remaining":0},`+
		`"skipped":{},"reloaded":0,"fidelity":{},"missing":[],"failures":[]}`)
}

func TestTheSummaryAccountsForEveryVersion(t *testing.T) {
	f := newFixture(t, platformtest.Options{})
	configuration, err := platformtest.Archive(fstest.MapFS{".terraform.lock.hcl": {Data: []byte(fleet.LockFile)}})
	ledgertest.Must(t, err)
	f.platform.AddRun(prod.String(), platformtest.Run{ID: "run-1", Configuration: configuration})
	f.seed(state(1), platformtest.Past{})
	f.seed(awsState(2), platformtest.Past{Run: "run-1"})
	f.seed(awsState(3), platformtest.Past{Run: "run-1"})
	f.seed([]byte(`{"serial":4,"lineage":"one","encrypted_data":"AA=="}`), platformtest.Past{})
	cut := f.seed(state(5)[:70], platformtest.Past{})
	f.seed(nil, platformtest.Past{Status: platformtest.StatusDeleted})

	items, err := f.job.Plan(t.Context(), f.from)
	ledgertest.Must(t, err)
	equal(t, "the plan", counts(backfill.Summarize(items).Outcomes), counts{Remaining: 5, Skipped: 1})
	equal(t, "downloads for the plan", f.platform.Requests().ByStep[platformtest.StepFetch], 0)

	summary := f.run()
	equal(t, "outcomes", counts(summary.Outcomes), counts{Loaded: 4, Skipped: 1, Failed: 1})
	equal(t, "fidelity with no renderer", summary.Fidelity, map[string]int{"pending": 4})

	f.StartRenderer(t)
	f.job.Wait = true
	summary = f.run()
	equal(t, "outcomes of a repeat", counts(summary.Outcomes), counts{Present: 4, Skipped: 1, Failed: 1})
	equal(t, "workspaces", summary.Workspaces, 1)
	equal(t, "skips", summary.Skipped, map[string]int{"deleted": 1})
	equal(t, "fidelity", summary.Fidelity, map[string]int{"exact": 1, "partial": 2, "unsupported": 1})
	equal(t, "missing", summary.Missing, []backfill.MissingSchema{{Provider: fleet.Provider, Version: fleet.Version, StateVersions: 2}})
	equal(t, "advice", summary.Fetch, api.FetchMissingCommand)
	if got := summary.Failures; len(got) != 1 || got[0].Workspace != prod || got[0].Source != cut || !strings.Contains(got[0].Message, "cut off") {
		t.Errorf("the failures are %+v", got)
	}
}

func TestAnInterruptedJobSaysHowFarItGot(t *testing.T) {
	f := newFixture(t, platformtest.Options{})
	for serial := range uint64(5) {
		f.seed(state(serial), platformtest.Past{})
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.platform.Inject(platformtest.Fault{Step: platformtest.StepDownload, Skip: 2, Hook: func(context.Context) { cancel() }})
	summary, err := f.try(ctx)
	equal(t, "cancelled", errors.Is(err, context.Canceled), true)
	equal(t, "outcomes", counts(summary.Outcomes), counts{Loaded: 2, Remaining: 3})
	equal(t, "outcomes of a repeat", counts(f.run().Outcomes), counts{Loaded: 3, Present: 2})
}

func TestAJobSurvivesAFaultAtEachBlobCall(t *testing.T) {
	f := newFixture(t, platformtest.Options{})
	total := 0
	for _, after := range []bool{false, true} {
		for call, reached := int64(0), true; reached; call++ {
			f.platform.CreateWorkspace(prod.String())
			total++
			f.seed(state(uint64(total)), platformtest.Past{})
			items, err := f.job.Plan(t.Context(), f.from)
			ledgertest.Must(t, err)
			// A workspace for each case keeps the number of calls from growing.
			items[0].Workspace.Name = strings.Repeat("w", total)
			f.Faults.Inject(blobtest.Fault{Skip: call, After: after})
			summary, err := f.job.Run(t.Context(), items)
			reached = f.Faults.Heal()
			if err != nil || !items[0].Stored() || len(summary.Failures) > 0 || call == 0 && !reached {
				t.Fatalf("with a fault at call %d (after: %v, reached: %v), got %+v, %v", call, after, reached, summary, err)
			}
			versions, err := iters.Collect(f.job.Server.Versions(t.Context(), items[0].Workspace))
			if err != nil || len(versions) != 1 || versions[0].Serial != uint64(total) {
				t.Fatalf("with a fault at call %d (after: %v), the server has %+v, %v", call, after, versions, err)
			}
		}
	}
}

func (f fixture) enableAttach() {
	f.StartRenderer(f.t)
	f.job.Attach = &backfill.Attacher{Client: f.from.Client, MinFidelity: jsonstate.Inferred}
}

func TestAttachUploadsOnlyWhatIsOfferedAndGoodEnough(t *testing.T) {
	f := newFixture(t, platformtest.Options{})
	f.seed(state(1), platformtest.Past{})
	id := f.seed(state(2), platformtest.Past{TakesJSON: true})
	f.seed(awsState(3), platformtest.Past{TakesJSON: true})
	equal(t, "counts without attach", f.run().Attach, nil)

	f.enableAttach()
	f.platform.Inject(platformtest.Fault{Step: platformtest.StepUploadJSON, Times: 1, At: platformtest.After, Drop: true})
	equal(t, "counts", f.run().Attach, map[string]int{"attached": 1, "not_offered": 1, "withheld": 1})
	body, err := f.Client.JSON(t.Context(), prod, id, false, "")
	ledgertest.Must(t, err)
	defer body.Close()
	want, err := io.ReadAll(body)
	ledgertest.Must(t, err)
	equal(t, "JSON state", string(f.platform.Versions(prod.String())[1].JSON), string(want))

	f.job.Attach.MinFidelity = jsonstate.Partial
	equal(t, "counts at a lower fidelity", f.run().Attach, map[string]int{"attached": 1, "had_json": 1, "not_offered": 1})
	equal(t, "uploads", f.platform.Requests().ByMethod[http.MethodPut], 2)
	equal(t, "other writes", f.platform.Requests().ByMethod[http.MethodPost], 0)
}

func TestAttachReportsAnUploadThatIsRefusedOrDiscarded(t *testing.T) {
	f := newFixture(t, platformtest.Options{DiscardJSON: true})
	f.seed(state(1), platformtest.Past{TakesJSON: true})
	refused := f.seed(state(2), platformtest.Past{TakesJSON: true})
	f.enableAttach()
	f.platform.Inject(platformtest.Fault{Step: platformtest.StepUploadJSON, Times: 1, Status: http.StatusForbidden})
	summary := f.run()
	equal(t, "counts", summary.Attach, map[string]int{"failed": 1, "not_kept": 1})
	if got := summary.Failures; len(got) != 1 || got[0].Source != refused || !strings.Contains(got[0].Message, "attaching its JSON state") {
		t.Errorf("the failures are %+v", got)
	}
}
