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
	list := func(count int, element, elementType string) string {
		return `{"value":[` + element + strings.Repeat(","+element, count-1) + `],"type":["list",` + elementType + `]}`
	}
	many := func(count int, instance string) string {
		return resource("any_server", repeat(count, `{"index_key":%d,"schema_version":1,`+instance+`}`))
	}
	long := strings.Repeat("a", 100_000)
	wide := `["object",{"` + long + `":"bool"}]`
	for _, c := range []struct{ state, code, message string }{
		{" \n", invalid, "empty"},
		{`{"version":4,"outputs":{"o":{"value":"hunter2`, invalid, "truncated"},
		{"{\n<<<<<<< hunter2\n", invalid, "line 2: the file has a merge conflict"},
		{"{\n\"version\": hunter2}", invalid, "line 2"},
		{"<html>hunter2", invalid, "HTML"},
		{"PK\x03\x04hunter2", invalid, "saved plan"},
		{"\x1f\x8bhunter2", invalid, "gzip"},
		{"version https://git-lfs.github.com/spec/v1\n", invalid, "git lfs pull"},
		{"{\x00\n\x00}\x00", invalid, "no byte-order mark"},
		{"{\"version\":\"hunter2\x00\x00\x00", invalid, "truncated"},
		{"{\"version\":4,\n}", invalid, "comma before a closing bracket"},
		{"// hunter2\n{}", invalid, "no comments"},
		{"{\"version\":4}\n::debug::hunter2", invalid, "line 2 (offset 14): there is more text after"},
		{`{"version":"ENC[hunter2]","sops":{}}`, jsonstate.CodeEncrypted, "SOPS"},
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
		{with(server(`{"extra":` + list(400, "{}", wide) + `}`)), limit, "any_server.a: writing out exponents and absent values"},
		{with(server(`{"extra":` + list(9000, "1e4000", `"number"`) + `}`)), limit, "limit of 32 MiB"},
		{with(server(`{"extra":` + list(40, `"1p-4000"`, `"number"`) + `}`)), limit, "limit of 32 MiB"},
		{with(many(20, `"attributes":{"extra":`+list(8000, `"1e4000"`, `"number"`)+`}`)), limit, "limit of 256 MiB"},
		{`{"version":4,"outputs":{` + repeat(20, `"o%d":`+list(300, "{}", wide)) + `}}`, limit, "limit of 256 MiB"},
		{with(`{"module":"module.` + long + `",` + many(400, `"attributes":{}`)[1:]), limit, "addresses written in full"},
		{inModule("module." + long + strings.Repeat(".module.a", 400)), limit, "addresses written in full"},
		{`{"version":3,"modules":[{"path":["root","` + long + `"],"resources":{` + repeat(400, `"a.b%d":{}`) + `}}]}`, limit, "addresses written in full"},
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
