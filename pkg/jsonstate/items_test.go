package jsonstate_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func prepared(t *testing.T, state []byte) *jsonstate.State {
	t.Helper()
	s, err := jsonstate.Prepare(t.Context(), state, testSchemas(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestItemsAreWhatRenderWrites(t *testing.T) {
	t.Parallel()
	// An item this long is written in more than one chunk.
	long := strings.Repeat("x", 100_000)
	state := []byte(`{"version":4,"outputs":{"a<":{"value":"` + long + `","type":"string"},"b":{"value":"top-secret","type":"string"}},
		"resources":[` + server(`{"id":"`+long+`","password":"top-secret"}`) + `,` + resource("any_unknown", `{"index_key":"k","attributes":{"a":1}}`) + `]}`)
	for _, redact := range []bool{false, true} {
		document, _ := render(t, state, testSchemas(t), jsonstate.Options{Redact: redact})
		var addresses []string
		for _, item := range prepared(t, state).Items() {
			got := item.AppendJSON([]byte("kept"))
			if redact {
				got = item.AppendRedacted([]byte("kept"))
			}
			object, kept := strings.CutPrefix(string(got), "kept")
			if !kept || !json.Valid([]byte(object)) || !strings.Contains(document, object) {
				t.Errorf("%s (redacted: %t) is not in the document: %.200s", item.Address, redact, got)
			}
			addresses = append(addresses, item.Address+" "+string(item.Fidelity))
		}
		if want := []string{"output.a< exact", "output.b exact", "any_server.a exact", `any_unknown.a["k"] partial`}; !slices.Equal(addresses, want) {
			t.Errorf("the items are %q", addresses)
		}
	}
}

func TestRedactWithAnotherState(t *testing.T) {
	t.Parallel()
	item := prepared(t, stateOf(server(`{"id":"old-password","password":"new-password","names":["new-password"]}`))).Items()[0]
	alone, together := string(item.AppendRedacted(nil)), string(item.AppendRedacted(nil, prepared(t, stateOf(server(`{"password":"old-password"}`)))))
	if !strings.Contains(alone, "old-password") || strings.Contains(together, "-password") {
		t.Errorf("alone: %s\ntogether: %s", alone, together)
	}
}
