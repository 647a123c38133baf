package jsonstate_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestRefusals(t *testing.T) {
	t.Parallel()
	const invalid, limit = jsonstate.CodeInvalid, jsonstate.CodeLimit
	with := func(resources ...string) string { return string(stateOf(resources...)) }
	inModule := func(module string) string { return with(`{"module":"` + module + `",` + resource("any_note")[1:]) }
	manyAttributes := `["list",["object",{"a` + strings.Join(strings.Split("bcdefghijk", ""), `":"bool","`) + `":"bool"}]]`
	for _, c := range []struct{ state, code, message string }{
		{" \n", invalid, "empty"},
		{`{"version":4,"outputs":{"o":{"value":"hunter2`, invalid, "truncated"},
		{"{\n<<<<<<< hunter2\n", invalid, "line 2: the file has a merge conflict"},
		{"{\n\"version\": hunter2}", invalid, "line 2"},
		{"<html>hunter2", invalid, "HTML"},
		{"PK\x03\x04hunter2", invalid, "saved plan"},
		{"\x1f\x8bhunter2", invalid, "gzip"},
		{`["hunter2"]`, invalid, "not an object"},
		{`{"version":"hunter2"}`, invalid, `"version"`},
		{`{"format_version":"1.0","values":{}}`, invalid, "already JSON state"},
		{`{"format_version":"1.2","planned_values":{}}`, invalid, "is a plan"},
		{`{"format_version":"1.0","provider_schemas":{}}`, invalid, "provider schemas"},
		{`{"version":3,"backend":{"config":{"key":"hunter2"}}}`, invalid, "backend settings"},
		{`{"version":3,"backend":{},"modules":[{"path":["root"],"resources":{}}]}`, invalid, "backend settings"},
		{`{"version":3,"resources":[{}]}`, invalid, "laid out as another"},
		{`{"version":3,"modules":[{"resources":{"any_note":{}}}]}`, invalid, "any_note is not valid"},
		{`{"serial":1,"encrypted_data":"hunter2"}`, jsonstate.CodeEncrypted, "encrypted"},
		{`{"version":5}`, jsonstate.CodeNewerFormat, "format 5"},
		{`{"version":4,"outputs":{"o":{"value":"hunter2","type":"bool"}}}`, invalid, "output.o: the value"},
		{`{"version":4,"outputs":{"o":{"value":1,"type":"number","sensitive":"hunter2"}}}`, invalid, `output.o: "sensitive"`},
		{inModule(`module.a[\u001b`), invalid, `"module.a[\x1b"`},
		{with(`{"mode":"hunter2","type":"t","name":"n"}`), invalid, "t.n: the mode"},
		{with(server(`{}`), server(`{}`)), invalid, "any_server.a appears twice"},
		{with(server(`"hunter2"`)), invalid, `any_server.a: "attributes"`},
		{with(server(`{}`, `"status":"hunter2"`)), invalid, `"status"`},
		{with(server(`{}`, `"sensitive_attributes":[[{"type":"hunter2"}]]`)), invalid, `"sensitive_attributes"`},
		{with(server(`{"extra":` + strings.Repeat("[", 600))), limit, "nested past the limit of 512"},
		{inModule("module.a" + strings.Repeat(".module.a", 512)), limit, "modules are nested"},
		{with(server(`{"size":1e999999999}`)), limit, "4096 digits"},
		{with(server(`{"size":"1e999999999"}`)), limit, "any_server.a: a number expands"},
		{`{"version":4,"outputs":{"o":{"value":"1e-5000","type":"number"}}}`, limit, "output.o: a number expands"},
		{with(resource("any_server", `{"schema_version":1,"attributes_flat":{"zones.#":"4000000000"}}`)), limit, "absent values"},
		{with(server(`{"extra":{"type":` + manyAttributes + `,"value":[{}` + strings.Repeat(",{}", 100_000) + `]}}`)), limit, "absent values"},
	} {
		var out bytes.Buffer
		report, err := jsonstate.Render(t.Context(), &out, []byte(c.state), testSchemas(t), jsonstate.Options{})
		refused, ok := errors.AsType[*jsonstate.Error](err)
		if !ok || refused.Code != c.code || !strings.Contains(err.Error(), c.message) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80s: got %#v, want %s with %q", c.state, err, c.code, c.message)
		}
		if report != nil || out.Len() > 0 {
			t.Errorf("%.80s: a refusal gave the report %v and the output %q", c.state, report, &out)
		}
	}
}

func FuzzState(f *testing.F) {
	for _, path := range goldenStates(f) {
		f.Add(read(f, path))
	}
	for _, states := range oldStates {
		f.Add([]byte(states[0]))
	}
	for _, c := range redactions {
		f.Add(stateOf(c.resources...))
	}
	schemas := testSchemas(f)
	f.Fuzz(func(t *testing.T, state []byte) {
		for _, redact := range []bool{false, true} {
			var out bytes.Buffer
			_, err := jsonstate.Render(t.Context(), &out, state, schemas, jsonstate.Options{Redact: redact})
			if _, refused := errors.AsType[*jsonstate.Error](err); err != nil && (!refused || out.Len() > 0) {
				t.Fatalf("%v, after %d bytes", err, out.Len())
			}
			if err == nil && (!json.Valid(out.Bytes()) || !utf8.Valid(out.Bytes())) {
				t.Fatalf("not JSON: %s", &out)
			}
			if s, err := jsonstate.Prepare(t.Context(), state, schemas, nil); err == nil && !redact {
				for _, item := range s.Items() {
					if text := item.AppendJSON(nil); !bytes.Contains(out.Bytes(), text) {
						t.Fatalf("%s is not in %s", text, &out)
					}
				}
			}
		}
	})
}
