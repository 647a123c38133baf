package jsonstate_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	tfjson "github.com/hashicorp/terraform-json"
	"golang.org/x/text/encoding/unicode"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func read(tb testing.TB, path string) []byte {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func parseSchemas(tb testing.TB, dump []byte) jsonstate.Schemas {
	tb.Helper()
	schemas, err := jsonstate.ParseSchemas(dump)
	if err != nil {
		tb.Fatal(err)
	}
	return schemas
}

func testSchemas(tb testing.TB) jsonstate.Schemas {
	tb.Helper()
	return parseSchemas(tb, read(tb, "testdata/schemas.json"))
}

func goldenStates(tb testing.TB) []string {
	tb.Helper()
	paths, err := filepath.Glob("testdata/*.tfstate")
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no states: %v", err)
	}
	return paths
}

func render(tb testing.TB, state []byte, schemas jsonstate.Schemas, opts jsonstate.Options) (string, *jsonstate.Report) {
	tb.Helper()
	var out strings.Builder
	report, err := jsonstate.Render(tb.Context(), &out, state, schemas, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return out.String(), report
}

// resource writes a resource of the test provider, named "a", from its instances.
func resource(typeName string, instances ...string) string {
	return fmt.Sprintf(`{"mode":"managed","type":%q,"name":"a","provider":"provider[\"example.com/test/any\"]","instances":[%s]}`,
		typeName, strings.Join(instances, ","))
}

func server(attributes string, more ...string) string {
	return resource("any_server", `{`+strings.Join(append(more, `"schema_version":1,"attributes":`+attributes), ",")+`}`)
}

func stateOf(resources ...string) []byte {
	return []byte(`{"version":4,"resources":[` + strings.Join(resources, ",") + `]}`)
}

// repeat joins count texts with commas. They come in a scrambled order, so that sorting has work to do.
func repeat(count int, format string) string {
	texts := make([]string, count)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i*7919%count)
	}
	return strings.Join(texts, ",")
}

func manyModules(n int) []byte {
	return stateOf(repeat(n, `{"module":"module.m[\"k%d\"]",`+server(`{"id":"x"}`)[1:]))
}

// renderedState is the part of a document that most tests look at.
type renderedState struct {
	Values struct {
		Outputs json.RawMessage
		Root    struct {
			Resources []struct {
				Values, Identity json.RawMessage
				Marks            json.RawMessage `json:"sensitive_values"`
			}
		} `json:"root_module"`
	}
}

func parse(tb testing.TB, document string) (s renderedState) {
	tb.Helper()
	if err := json.Unmarshal([]byte(document), &s); err != nil {
		tb.Fatalf("%v: %s", err, document)
	}
	return s
}

// withoutNulls drops the null attributes that would crowd out what a test is about.
func withoutNulls(tb testing.TB, values json.RawMessage) string {
	tb.Helper()
	var attributes map[string]json.RawMessage
	if err := json.Unmarshal(values, &attributes); err != nil {
		tb.Fatal(err)
	}
	for name, value := range attributes {
		if string(value) == "null" {
			delete(attributes, name)
		}
	}
	text, _ := json.Marshal(attributes)
	return string(text)
}

// The golden files are Terraform's output. `make golden` writes them again.
func TestSameBytesAsTerraform(t *testing.T) {
	t.Parallel()
	for _, path := range goldenStates(t) {
		got, report := render(t, read(t, path), testSchemas(t), jsonstate.Options{MinFidelity: jsonstate.Exact})
		if diff := cmp.Diff(string(read(t, path+".golden")), got); diff != "" {
			t.Errorf("%s:\n%s", path, diff)
		}
		if want := strings.Count(got, `"provider_name"`); report.Resources != want || report.Instances != nil || report.Missing != nil {
			t.Errorf("%s has %d instances, and the report %+v", path, want, report)
		}
	}
}

func TestEncodingAndLayoutDoNotChangeTheResult(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func([]byte) ([]byte, error){
		"UTF-8 with a mark": unicode.UTF8BOM.NewEncoder().Bytes,
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes,
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes,
		"CRLF":              func(text []byte) ([]byte, error) { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")), nil }, //nolint:unparam // The others can fail.
		"sorted and compact": func(text []byte) ([]byte, error) {
			var v any
			if err := json.Unmarshal(text, &v); err != nil {
				return nil, err
			}
			return json.Marshal(v)
		},
	} {
		state, errState := save(read(t, "testdata/marks.tfstate"))
		dump, errDump := save(read(t, "testdata/schemas.json"))
		if err := errors.Join(errState, errDump); err != nil {
			t.Fatal(err)
		}
		if got, _ := render(t, state, parseSchemas(t, dump), jsonstate.Options{}); got != string(read(t, "testdata/marks.tfstate.golden")) {
			t.Errorf("%s gives %s", name, got)
		}
	}
}

func TestOpenTofu(t *testing.T) {
	t.Parallel()
	got, _ := render(t, []byte(`{"version":4,"outputs":{"o":{"value":1,"type":"number","deprecated":"Use p."}},"resources":[
		{"mode":"managed","type":"other_note","name":"a","instances":[
			{"index_key":"eu","provider":"provider[\"registry.opentofu.org/x/y\"].by_region[\"eu\"]"}]}]}`), nil, jsonstate.Options{})
	for _, want := range []string{`"o":{"sensitive":false,"deprecated":"Use p.","value":1,`, `"provider_name":"registry.opentofu.org/x/y"`} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}

func TestPartial(t *testing.T) {
	t.Parallel()
	type problems = []jsonstate.Problem
	for _, c := range []struct {
		name, resource, values, marks string
		problems                      problems
	}{
		{
			"no schema", resource("any_unknown", `{"attributes":{"n":1.50,"m":{"b":[], "a":"<"}}}`),
			`{"m":{"b":[],"a":"\u003c"},"n":1.50}`, `{"m":true,"n":true}`, problems{{Reason: "no_schema"}},
		},
		{
			"undescribed attribute", server(`{"size":"5","old":{"a":1}}`),
			`{"old":{"a":1},"size":5}`, `{"old":true,"password":true}`, problems{{Path: "old", Reason: "undescribed"}},
		},
		{
			"other types", server(`{"size":"Inf","tags":{"key":["x"],"ok":"y"},"extra":{"value":[],"type":"bool"}}`),
			`{"extra":{"value":[],"type":"bool"},"size":"Inf","tags":{"key":["x"],"ok":"y"}}`,
			`{"extra":true,"password":true,"size":true,"tags":{"key":true}}`,
			problems{{Path: "extra", Reason: "type"}, {Path: "size", Reason: "type"}, {Path: "tags[*]", Reason: "type"}},
		},
		{
			"elements that differ only in what is undescribed", server(`{"rules":[{"port":1,"a":1},{"port":1,"b":1},{"port":1,"a":1}]}`),
			`{"rules":[{"a":1,"note":null,"port":1},{"b":1,"note":null,"port":1}]}`, `{"password":true,"rules":true}`,
			problems{{Path: "rules[*].a", Reason: "undescribed"}, {Path: "rules[*].b", Reason: "undescribed"}},
		},
		{
			"a name beneath a secret", server(`{"rules":[{"hunter2":1}]}`, `"sensitive_attributes":[[{"type":"get_attr","value":"rules"}]]`),
			`{"rules":[{"hunter2":1,"note":null,"port":null}]}`, `{"password":true,"rules":true}`, problems{{Path: "rules", Reason: "undescribed"}},
		},
		{
			"flat attributes", resource("any_note", `{"attributes_flat":{"id":"x","env.%":"1","env.key":"v"}}`),
			`{"env.%":"1","env.key":"v","id":"x"}`, `{"env.%":true,"env.key":true}`, problems{{Path: "env", Reason: "undescribed"}},
		},
		{
			"versions", resource("any_server", `{"schema_version":7,"attributes":{"id":"x"},"identity":{"id":"x"}}`),
			`{"id":"x"}`, `{"password":true}`, problems{{Reason: "schema_version"}, {Reason: "identity"}},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			document, report := render(t, stateOf(c.resource), testSchemas(t), jsonstate.Options{})
			got := parse(t, document).Values.Root.Resources[0]
			if values := withoutNulls(t, got.Values); values != c.values || string(got.Marks) != c.marks {
				t.Errorf("values %s, marks %s", values, got.Marks)
			}
			if diff := cmp.Diff(c.problems, report.Instances[0].Problems); diff != "" || report.Fidelity != jsonstate.Partial {
				t.Errorf("fidelity %s, problems:\n%s", report.Fidelity, diff)
			}
		})
	}
}

func TestMinFidelityWritesNothing(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	report, err := jsonstate.Render(t.Context(), &out, stateOf(server(`{}`)), nil, jsonstate.Options{MinFidelity: jsonstate.Inferred})
	if !errors.Is(err, jsonstate.ErrFidelity) || report.Fidelity != jsonstate.Partial || out.Len() > 0 {
		t.Errorf("error %v, report %+v, output %q", err, report, &out)
	}
	if _, err := jsonstate.Render(t.Context(), &out, stateOf(), nil, jsonstate.Options{MinFidelity: "Exact"}); err == nil {
		t.Error("a misspelt minimum was taken for none")
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestLargeDocumentsStream(t *testing.T) {
	t.Parallel()
	state, schemas := manyModules(3000), testSchemas(t)
	var whole bytes.Buffer
	largest := 0
	_, err := jsonstate.Render(t.Context(), writerFunc(func(p []byte) (int, error) {
		largest = max(largest, len(p))
		return whole.Write(p)
	}), state, schemas, jsonstate.Options{})
	var document tfjson.State
	if err := errors.Join(err, json.Unmarshal(whole.Bytes(), &document)); err != nil {
		t.Fatal(err)
	}
	if modules := len(document.Values.RootModule.ChildModules); modules != 3000 || largest > whole.Len()/5 {
		t.Errorf("%d modules in %d bytes, %d at once", modules, whole.Len(), largest)
	}

	full := writerFunc(func([]byte) (int, error) { return 0, io.ErrShortWrite })
	if _, err := jsonstate.Render(t.Context(), full, state, schemas, jsonstate.Options{}); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("a failed write gives %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelling := writerFunc(func(p []byte) (int, error) { cancel(); return len(p), nil })
	if _, err := jsonstate.Render(ctx, cancelling, state, schemas, jsonstate.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gives %v", err)
	}
}
