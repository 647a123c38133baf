package events_test

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/pkg/events"
)

var prod = events.Workspace{Org: "acme", Name: "prod"}

// Producers and consumers that were built against format 1 depend on these bytes.
func TestTheWireFormat(t *testing.T) {
	t.Parallel()
	persist := events.Persist{
		Workspace: prod, Providers: map[string]string{"hashicorp/aws": "6.46.0"}, LockFile: "# lock\n", RunID: "run-1", LockID: "l", Force: true,
		State: []byte("\n { \"serial\" : 1e0 }\r\n"),
	}
	wire := `{"format":1,"workspace":"acme/prod","providers":{"hashicorp/aws":"6.46.0"},"lock_file":"# lock\n","run_id":"run-1","lock_id":"l","force":true}` +
		"\n" + string(persist.State)
	if got, err := persist.Encode(); err != nil || string(got) != wire || persist.Subject() != "statemill.persist.acme.prod" {
		t.Errorf("encoded %s on %s: %v", got, persist.Subject(), err)
	}
	for _, r := range []io.Reader{strings.NewReader(wire), iotest.OneByteReader(strings.NewReader(wire))} {
		got, state, err := events.ReadPersist(r)
		if err == nil {
			got.State, err = io.ReadAll(state)
		}
		if diff := cmp.Diff(persist, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}

	rendered := events.Rendered{
		Format: 1, Workspace: prod, VersionID: "v-1", Live: true, Serial: 2, Lineage: "l", Fidelity: "exact", Resources: 3, Time: time.Unix(0, 0).UTC(),
	}
	wire = `{"format":1,"workspace":"acme/prod","version_id":"v-1","live":true,"serial":2,"lineage":"l","fidelity":"exact","resources":3,"time":"1970-01-01T00:00:00Z"}`
	if got, err := json.Marshal(rendered); err != nil || string(got) != wire || rendered.Subject() != "statemill.rendered.acme.prod" {
		t.Errorf("encoded %s on %s: %v", got, rendered.Subject(), err)
	}
}

func TestAHeaderMayBeIndentedOrHaveNewFields(t *testing.T) {
	t.Parallel()
	got, state, err := events.ReadPersist(strings.NewReader("{\r\n \"format\": 1,\r\n \"workspace\": \"acme/prod\",\r\n \"later\": [1]\r\n}\r\n{}"))
	if err != nil {
		t.Fatal(err)
	}
	if rest, _ := io.ReadAll(state); got.Workspace != prod || !bytes.Equal(rest, []byte("{}")) {
		t.Errorf("got %+v and %q", got, rest)
	}
}

func TestABadHeaderIsNamedAndNotQuoted(t *testing.T) {
	t.Parallel()
	for event, want := range map[string]string{
		``:                                     "not JSON",
		`hunter2`:                              "not JSON",
		`{"serial":1,"password":"hunter2"}`:    "lacks format",
		`{"format":"hunter2"}`:                 "wrong type",
		`{"format":2,"workspace":"acme/prod"}`: "upgrade",
		`{"format":1,"workspace":"acme"}`:      "not a workspace",
		`{"format":1,"workspace":"acme/prod"}{"a":"hunter2"}` + "\n": "no newline",
		`{"lock_file":"` + strings.Repeat("hunter2", 1<<18) + `"}`:   "1 MiB",
	} {
		if _, _, err := events.ReadPersist(strings.NewReader(event)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60s: got %v, want %q", event, err, want)
		}
	}
}

func TestANameCannotLeaveItsSubjectOrPath(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"", ".", "..", "a.b", "a/b", "*", ">", "a b", "a\r\nb", "é", "a%2fb", strings.Repeat("a", 91)} {
		for _, ws := range []events.Workspace{{Org: name, Name: "prod"}, {Org: "acme", Name: name}} {
			if _, err := events.ParseWorkspace(ws.String()); err == nil {
				t.Errorf("%q was parsed", ws)
			}
			if _, err := (events.Persist{Workspace: ws}).Encode(); err == nil {
				t.Errorf("an event for %q was encoded", ws)
			}
		}
	}
}
