package jsonstate_test

import (
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// redactions gives the values, less nulls, and the marks of the first resource.
var redactions = []struct {
	name          string
	resources     []string
	values, marks string
}{
	{
		"by schema and by path",
		[]string{server(`{"id":"x","password":"p","zones":["a","b"]}`,
			`"sensitive_attributes":[[{"type":"get_attr","value":"zones"},{"type":"index","value":{"value":1,"type":"number"}}]]`)},
		`{"id":"x","zones":["a",null]}`, `{"password":true,"zones":[false,true]}`,
	},
	{
		"copies in another resource",
		[]string{
			server(`{"id":"db://u:pa\u0301ssword@host","names":["a","{\"k\":\"p\u00e1ssword\"}"],"tags":{"p\u00e1ssword":"v"},"zones":["7 chars"]}`),
			resource("any_vault", `{"attributes":{"admin":{"key":"p\u00e1ssword"},"peers":{"p":{"key":"7 chars"}}}}`),
		},
		`{"names":["a",null],"zones":["7 chars"]}`, `{"id":true,"names":[false,true],"password":true,"tags":true,"zones":[false]}`,
	},
	{
		"a password that is also an attribute's name",
		[]string{server(`{"id":"x","password":"password","extra":{"value":{"password":1},"type":["object",{"password":"number"}]}}`)},
		`{"id":"x"}`, `{"extra":true,"password":true}`,
	},
	{
		"beneath a dynamic map block",
		[]string{resource("any_vault", `{"attributes":{"mount":{"value":{"m":{"key":"k","options":1}},
			"type":["object",{"m":["object",{"key":"string","options":"number"}]}]}}}`)},
		`{"mount":{"m":{"key":null,"options":1}}}`, `{"mount":{"m":{"key":true}}}`,
	},
	{
		"paths that Terraform misses",
		[]string{server(`{"tags":{"a":"1","b":"2"},"rules":[{"port":1}]}`, `"sensitive_attributes":[
			[{"type":"get_attr","value":"tags"},{"type":"get_attr","value":"b"}],
			[{"type":"get_attr","value":"rules"},{"type":"index","value":{"value":{"port":1},"type":["object",{"port":"number"}]}}]]`)},
		`{"tags":{"a":"1","b":null}}`, `{"password":true,"rules":true,"tags":{"b":true}}`,
	},
	{
		"what no schema describes, and copies of it",
		[]string{
			resource("any_note", `{"attributes":{"id":"x","text":"has unknown-token","old":1}}`),
			resource("any_unknown", `{"attributes":{"deep":[{"k":"unknown-token"}]}}`),
		},
		`{"id":"x"}`, `{"old":true,"text":true}`,
	},
}

func TestRedact(t *testing.T) {
	t.Parallel()
	for _, c := range redactions {
		document, _ := render(t, stateOf(c.resources...), testSchemas(t), jsonstate.Options{Redact: true})
		got := parse(t, document).Values.Root.Resources[0]
		if values := withoutNulls(t, got.Values); values != c.values || string(got.Marks) != c.marks {
			t.Errorf("%s: values %s, marks %s", c.name, values, got.Marks)
		}
	}
}

func TestRedactBeyondAttributes(t *testing.T) {
	t.Parallel()
	state := `{"version":4,"outputs":{
		"a":{"value":["top-secret"],"type":["list","string"],"sensitive":true},
		"b":{"value":{"k":"a top-secret copy"},"type":["map","string"]},
		"c":{"value":{"top-secret":1},"type":["object",{"top-secret":"number"}]},
		"d":{"value":"public","type":"string"}},
		"resources":[` + server(`{}`, `"identity_schema_version":2,"identity":{"id":"top-secret","region":"r"}`) + `],
		"check_results":[{"object_kind":"var","config_addr":"var.v","objects":[{"object_addr":"var.v","failure_messages":["top-secret is weak"]}]}]}`
	document, _ := render(t, []byte(state), testSchemas(t), jsonstate.Options{Redact: true})
	for _, want := range []string{
		`"a":{"sensitive":true,"value":null,"type":["list","string"]}`, `"b":{"sensitive":true,"value":null,"type":["map","string"]}`,
		`"c":{"sensitive":true,"value":null,"type":"dynamic"}`, `"d":{"sensitive":false,"value":"public","type":"string"}`,
		`"identity":{"id":null,"region":"r"}`, `"problems":[{"message":null}]`,
	} {
		if !strings.Contains(document, want) {
			t.Errorf("no %s in %s", want, document)
		}
	}
}

func TestRedactOldStates(t *testing.T) {
	t.Parallel()
	for name, state := range map[string][]byte{
		"a module's sensitive output": []byte(`{"version":3,"modules":[
			{"path":["root"],"resources":{"any_note.a":{"primary":{"id":"has top-secret"}}}},
			{"path":["root","db"],"outputs":{"password":{"sensitive":true,"type":"string","value":"top-secret"}}}]}`),
		"a path into flat attributes": stateOf(resource("any_note",
			`{"attributes_flat":{"id":"top-secret"},"sensitive_attributes":[[{"type":"get_attr","value":"id"}]]}`)),
	} {
		plain, _ := render(t, state, testSchemas(t), jsonstate.Options{})
		redacted, _ := render(t, state, testSchemas(t), jsonstate.Options{Redact: true})
		if !strings.Contains(plain, `top-secret","text":null},"sensitive_values":{}`) || !strings.Contains(redacted, `{"id":null,"text":null}`) {
			t.Errorf("%s:\n   plain %sredacted %s", name, plain, redacted)
		}
	}
}
