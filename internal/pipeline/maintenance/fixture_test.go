package maintenance_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/pipeline/maintenance"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/query/timeline"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

var (
	must = ledgertest.Must
	// These are values for PlanDeletion's time.
	wholeWorkspace, allVersions = time.Time{}, time.Date(2999, 1, 1, 0, 0, 0, 0, time.UTC)
	pastTime                    = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
)

// fixture is real storage, and the workspace that its helpers act on.
type fixture struct {
	*ledgertest.Env
	t  *testing.T
	ws events.Workspace
}

var prod = events.Workspace{Org: "acme", Name: "prod"}

func newFixture(t *testing.T) fixture { return fixture{ledgertest.New(t), t, prod} }

// inNewWorkspace lets many cases share one NATS server.
func (f fixture) inNewWorkspace(t *testing.T) fixture {
	f.t, f.ws.Name = t, record.NewID("ws-")
	return f
}

func (f fixture) addLive(serial uint64) record.Version {
	f.t.Helper()
	return f.Append(f.t, f.ws, ledgertest.State("lineage", serial, "secret"))
}

func (f fixture) addHistory(serial uint64) {
	f.t.Helper()
	state := ledgertest.State("lineage", serial, "secret")
	raw := ledgertest.Spool(f.t, state)
	v, err := ingest.Describe(bytes.NewReader(state))
	must(f.t, err)
	v.Workspace, v.ID, v.Time, v.Source.Kind = f.ws, record.NewID("h-"), pastTime, record.FromDir
	must(f.t, f.Catalog.CreateRaw(f.t.Context(), v, raw))
	must(f.t, f.Catalog.PutVersion(f.t.Context(), v))
}

// addRender stores JSON state for a version, and a want for one missing schema.
func (f fixture) addRender(v record.Version) {
	f.t.Helper()
	doc := ledgertest.Spool(f.t, []byte(`{"value":"secret"}`))
	missing := []jsonstate.Missing{{Provider: "registry.terraform.io/hashicorp/aws", Fidelity: jsonstate.Partial}}
	result := record.Render{Fidelity: jsonstate.Partial, Missing: missing, Size: doc.Size(), SHA256: doc.SHA256()}
	must(f.t, f.Catalog.PutRender(f.t.Context(), v, result, &jsonstate.Report{}, doc))
	must(f.t, f.Catalog.SetWants(f.t.Context(), v, missing, nil))
}

func (f fixture) addReceipt(v record.Version, outcome record.Outcome) {
	f.t.Helper()
	must(f.t, f.Catalog.PutReceipt(f.t.Context(), v, record.Receipt{Outcome: outcome}))
}

// addRefusedEvent stores a failure of ingest, whose ID starts with the workspace's name.
func (f fixture) addRefusedEvent(at time.Time) (id string) {
	f.t.Helper()
	id = record.NewID(f.ws.Name)
	must(f.t, f.Catalog.PutFailure(f.t.Context(), record.Failure{ID: id, Stage: record.StageIngest, Workspace: f.ws, Time: at}, []byte("secret")))
	return id
}

func (f fixture) inspector() *inspect.Inspector {
	states := loader.New(f.Catalog, schemacache.New(f.Blobs, schemacache.Options{}))
	return inspect.New(f.Catalog, states, timeline.New(f.Ledger, f.Catalog), zap.NewNop())
}

func (f fixture) plan(before time.Time) *maintenance.Deletion {
	f.t.Helper()
	plan, err := maintenance.PlanDeletion(f.t.Context(), f.Ledger, f.Catalog, f.inspector(), f.ws, maintenance.Selection{Before: before})
	must(f.t, err)
	return plan
}

func (f fixture) delete(before time.Time) error {
	plan, err := maintenance.PlanDeletion(f.t.Context(), f.Ledger, f.Catalog, f.inspector(), f.ws, maintenance.Selection{Before: before})
	if err != nil {
		return err
	}
	return plan.Run(f.t.Context(), "tester")
}

// keys returns the keys that contain text. It leaves out tombstones, which hold no value from a state.
func (f fixture) keys(text string) (found []string) {
	f.t.Helper()
	for _, prefix := range []string{fmt.Sprintf("workspaces/%s/", f.ws), "wanted/", "failed/", "failed-events/"} {
		keys, err := f.Blobs.List(f.t.Context(), prefix)
		must(f.t, err)
		for _, key := range keys {
			if strings.Contains(key, text) {
				found = append(found, key)
			}
		}
	}
	return found
}

// listedSerials returns the serials of the listed versions, newest first, and checks that each has its raw state.
func (f fixture) listedSerials() (all []uint64) {
	f.t.Helper()
	for v, err := range f.Catalog.Versions(f.t.Context(), f.ws, "") {
		must(f.t, err)
		_, err = f.Catalog.ReadRaw(f.t.Context(), v.Version)
		must(f.t, err)
		all = append(all, v.Serial)
	}
	return all
}

// ledgerSerials returns the serials in the ledger, oldest first.
func (f fixture) ledgerSerials() (all []uint64) {
	f.t.Helper()
	for number, seq := uint64(0), uint64(0); ; {
		entry, err := f.Ledger.Next(f.t.Context(), f.ws, number, seq)
		must(f.t, err)
		if entry == nil {
			return all
		}
		all, number, seq = append(all, entry.Serial), entry.Number, entry.Seq
	}
}

func (f fixture) head() record.Head {
	f.t.Helper()
	head, err := f.Ledger.Head(f.t.Context(), f.ws)
	must(f.t, err)
	return head.Head
}

func (f fixture) cursor() record.Cursor {
	f.t.Helper()
	cursor, _, err := f.Ledger.Registers.Cursor(f.ws).Get(f.t.Context())
	must(f.t, err)
	return cursor
}

func (f fixture) verifier() maintenance.Verifier {
	return maintenance.Verifier{
		Catalog: f.Catalog, Ledger: f.Ledger, Schemas: schemacache.New(f.Blobs, schemacache.Options{}), Tokens: auth.New("admin", f.Blobs),
	}
}

// verify returns the findings for everything that is stored.
func (f fixture) verify() (all []api.Finding, err error) {
	for result, err := range f.verifier().Verify(f.t.Context()) {
		if err != nil {
			return all, err
		}
		all = append(all, result.Findings...)
	}
	return all, nil
}

func (f fixture) wantNoFindings() {
	f.t.Helper()
	findings, err := f.verify()
	must(f.t, err)
	equal(f.t, "findings", findings, nil)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
