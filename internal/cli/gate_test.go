package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

const diskSchema = `{"format_version":"1.0","provider_schemas":{"registry.terraform.io/acme/cloud":{"resource_schemas":{"cloud_disk":{"block":{"attributes":{"id":{"type":"string"}}}}}}}}`

// diskState has a built-in resource with an ID and, unless diskID is empty, a resource whose schema is not cached at first.
func diskState(serial int, id, diskID string) []byte {
	disk := ""
	if diskID != "" {
		disk = fmt.Sprintf(`,{"mode":"managed","type":"cloud_disk","name":"a","provider":"provider[\"registry.terraform.io/acme/cloud\"]","instances":[{"attributes":{"id":%q}}]}`, diskID)
	}
	return fmt.Appendf(nil, `{"version":4,"serial":%d,"lineage":"l","resources":[
		{"mode":"managed","type":"terraform_data","name":"a","provider":"provider[\"terraform.io/builtin/terraform\"]","instances":[{"attributes":{"id":%q}}]}%s]}`, serial, id, disk)
}

func tempFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	ledgertest.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

type gateTest struct {
	*servertest.Server
	t *testing.T
}

func newGateTest(t *testing.T, s *servertest.Server) gateTest {
	s.StartRenderer(t)
	return gateTest{s, t}
}

func (g gateTest) write(name string, state []byte) {
	awaitRender(g.t, g.Server, g.Append(g.t, events.Workspace{Org: "acme", Name: name}, state))
}

func (g gateTest) addSchema() {
	g.passes("schemas import --pin acme/cloud=1.0.0 "+tempFile(g.t, []byte(diskSchema)), "")
}

func (g gateTest) passes(line, want string) {
	g.t.Helper()
	if out, notes, err := runApart(g.t, g.Server, strings.Fields(line)...); err != nil || !strings.Contains(out, want) {
		g.t.Errorf("%s: got %v, and want %q in:\n%s%s", line, err, want, out, notes)
	}
}

func (g gateTest) fails(line, want string) {
	g.t.Helper()
	if out, notes, err := runApart(g.t, g.Server, strings.Fields(line)...); err == nil || out != "" || !strings.Contains(notes+err.Error(), want) {
		g.t.Errorf("%s: want no output and an error with %q, got %v:\n%s%s", line, want, err, out, notes)
	}
}

func TestRedactedStateIsRefusedWhileAMissingSchemaHidesValues(t *testing.T) {
	t.Setenv("STATEMILL_MIN_FIDELITY", "partial") // It is meant for the publisher.
	g, state := newGateTest(t, servertest.New(t)), diskState(1, "app", "disk-1")
	g.write("prod", state)
	file := tempFile(t, state)
	for _, line := range []string{"get acme/prod --redact", "export --resources", "show --redact " + file} {
		g.fails(line, "--min-fidelity partial")
		g.passes(line+" --min-fidelity partial", `"id":null`)
	}
	for _, line := range []string{"get acme/prod", "export --resources --unredacted", "show " + file} {
		g.passes(line, "disk-1")
		g.fails(line+" --min-fidelity inferred", "acme/cloud")
	}
	g.passes("get acme/prod --redact --report", "undescribed")

	g.addSchema()
	g.passes("get acme/prod --redact", "disk-1")
	g.passes("export --resources", "disk-1")
	g.fails("get acme/prod --redact --min-fidelity exact", "statemill schemas sync acme/prod")
	t.Setenv("STATEMILL_MIN_FIDELITY", "exact")
	g.fails("show "+file, "not exact")
}

func TestAnOlderVersionIsRefusedIfTheCurrentOnesMissingSchemaHidesItsValues(t *testing.T) {
	t.Parallel()
	g := newGateTest(t, servertest.New(t))
	g.write("prod", diskState(1, "unrelated-value", ""))
	g.write("prod", diskState(2, "a-shared-value", ""))
	g.write("prod", diskState(3, "app", "a-shared-value"))
	g.passes("get acme/prod serial:1 --redact", "unrelated-value")
	g.fails("get acme/prod serial:2 --redact", api.SchemaAdvice)
	g.passes("get acme/prod serial:2 --redact --min-fidelity partial", `"id":null`)
	g.addSchema()
	g.passes("get acme/prod serial:2 --redact", "a-shared-value")
}

func TestAVersionWithNoJSONStatePassesNoGate(t *testing.T) {
	t.Parallel()
	g := newGateTest(t, servertest.New(t))
	g.write("prod", []byte(`{"version":5,"serial":1,"lineage":"l"}`))
	for _, line := range []string{"get acme/prod --wait --redact", "get acme/prod --redact --min-fidelity partial", "export --resources"} {
		g.fails(line, "no JSON state")
	}
	g.passes("export --resources --min-fidelity partial", "")
}

func TestAnIncompleteAnswerHasOneLineForEachCause(t *testing.T) {
	t.Parallel()
	for _, s := range []*servertest.Server{servertest.New(t), servertest.NewIndexed(t)} {
		g := newGateTest(t, s)
		for n := range 5 {
			g.write(fmt.Sprint("disk-", n), diskState(1, "app", "disk-1"))
			g.write(fmt.Sprint("newer-", n), []byte(`{"version":5,"serial":1,"lineage":"l"}`))
		}
		s.Settle(t)
		const hidden = "a missing schema hides values in 5 workspaces (acme/disk-0, acme/disk-1, acme/disk-2 and 2 more); " + api.SchemaAdvice
		const unread = "state cannot be read in 5 workspaces ("
		questions := map[string][]string{
			"find disk-1": {hidden, unread}, "find --where id=disk-1": {hidden, unread}, "export --resources": {"too low in 5 versions", "no JSON state for 5 versions"},
		}
		if s.Index != nil {
			questions["find disk-1 --history"], questions["changes"] = []string{hidden, unread}, []string{unread}
		} else if page := get(t, s, "/ui/search?q=absent"); !strings.Contains(page, "hides values in 5 workspaces") || !strings.Contains(page, unread) {
			t.Errorf("the page is:\n%s", page)
		}
		for line, want := range questions {
			_, notes, _ := runApart(t, s, strings.Fields(line)...)
			if strings.Count(notes, "incomplete: ")+strings.Count(notes, "skipped: ") != len(want) || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(notes, text) }) {
				t.Errorf("%s: want %q in:\n%s", line, want, notes)
			}
		}
		g.passes("log acme/newer-0", "format")
	}
}

func TestStatusShowsAVersionThatWasPublishedWithoutJSON(t *testing.T) {
	t.Parallel()
	g, ws := newGateTest(t, servertest.New(t)), events.Workspace{Org: "acme", Name: "prod"}
	v := g.Append(t, ws, diskState(1, "app", ""))
	ledgertest.Must(t, g.Catalog.PutReceipt(t.Context(), v, record.Receipt{Outcome: record.Published, Note: "the reason"}))
	want := "serial 1 (" + v.ID + ") was published without JSON state: the reason"
	g.passes("status", want)
	g.passes("status --json", `"published_without_json":{"versions":1`)
	if page := get(t, g.Server, "/ui/workspaces/acme/prod") + get(t, g.Server, "/ui/workspaces"); !strings.Contains(page, want) || !strings.Contains(page, "1 without JSON") {
		t.Errorf("the pages are:\n%s", page)
	}
}
