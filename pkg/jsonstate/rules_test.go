package jsonstate_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func builtin(mode, typeName, attributes, marks string) string {
	return fmt.Sprintf(`{"mode":%q,"type":%q,"name":"a","provider":"provider[\"terraform.io/builtin/terraform\"]",`+
		`"instances":[{"attributes":%s,"sensitive_attributes":[%s]}]}`, mode, typeName, attributes, marks)
}

func path(names ...string) string {
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"type":"get_attr","value":%q}`, name)
	}
	return "[" + strings.Join(names, ",") + "]"
}

func note(text string) string {
	return resource("any_note", `{"attributes":{"text":`+strconv.Quote(text)+`}}`)
}

// hidden returns "ADDRESS PATH RULE" for each value that redaction hides.
func hidden(t *testing.T, state []byte, schemas jsonstate.Schemas, opts jsonstate.Options) (lines []string) {
	t.Helper()
	opts.Redact, opts.ListHidden = true, true
	_, report := render(t, state, schemas, opts)
	for _, h := range report.Hidden {
		lines = append(lines, h.Address+" "+h.Path+" "+h.Rule)
	}
	return lines
}

func TestEachRuleHidesWhatItShouldAndNoMore(t *testing.T) {
	t.Parallel()
	const pin = `{"value":{"pin":12,"zone":"a"},"type":["object",{"pin":"number","zone":"string"}]}`
	const document = "environment: production\nreplicas: 3\ndb:\n  password: from-the-file\n"
	for name, c := range map[string]struct{ resources, want []string }{
		"remote state": {
			[]string{
				builtin("data", "terraform_remote_state", `{"backend":"s3","config":`+pin+`,"outputs":{"value":{"vpc":"vpc-12345678"},"type":["object",{"vpc":"string"}]}}`, ""),
				note("in vpc-12345678"),
			},
			[]string{"data.terraform_remote_state.a config.pin remote_state", "data.terraform_remote_state.a config.zone remote_state", "data.terraform_remote_state.a outputs remote_state"},
		},
		"a repeated input": {
			[]string{builtin("managed", "terraform_data", `{"id":"x","input":`+pin+`,"output":`+pin+`}`, path("input", "pin"))},
			[]string{"terraform_data.a input.pin state", "terraform_data.a output.pin repeated_input"},
		},
		"parts of a document": {
			[]string{
				server(`{"password":` + strconv.Quote(document) + `,"id":"chart","zones":["is production"]}`),
				resource("any_note", `{"attributes":{"id":"also production","text":"has from-the-file"}}`),
			},
			[]string{"any_note.a text copy", "any_server.a password schema", "any_server.a zones[0] document_part"},
		},
		"names": {
			[]string{server(`{"tags":{"DB_PASSWORD":"x","secret_arn":"x","token_ttl":"60","password_length":"16"},"extra":{
				"value":[{"name":"API_TOKEN","value":"long-token"},{"name":"PORT","value":"80"}],"type":["list",["object",{"name":"string","value":"string"}]]}}`),
				note("Bearer long-token")},
			[]string{"any_note.a text copy", "any_server.a extra[0].value secret_name", "any_server.a tags.DB_PASSWORD secret_name"},
		},
		"forms": {
			[]string{server(`{"id":"-----BEGIN PRIVATE KEY-----\nAAAA","zones":["mysql://app:in-the-url@db","aW4tdGhlLXVybA=="]}`)},
			[]string{"any_server.a id private_key", "any_server.a zones[0] copy", "any_server.a zones[1] encoded_copy"},
		},
	} {
		if got := hidden(t, stateOf(c.resources...), testSchemas(t), jsonstate.Options{}); !slices.Equal(got, c.want) {
			t.Errorf("%s:\n got %q\nwant %q", name, got, c.want)
		}
	}
}

func TestWhatALaterVersionMarksIsHidden(t *testing.T) {
	t.Parallel()
	withOutput := func(sensitive bool, resources ...string) []byte {
		return fmt.Appendf(nil, `{"version":4,"outputs":{"pin":{"value":1,"type":"number","sensitive":%t}},"resources":[%s]}`, sensitive, strings.Join(resources, ","))
	}
	const attributes = `{"id":"in-use-key","size":7,"zones":["a"]}`
	later, err := jsonstate.Prepare(t.Context(), withOutput(true, server(attributes, `"sensitive_attributes":[`+path("id")+","+path("size")+`]`)), testSchemas(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	got := hidden(t, withOutput(false, server(attributes), note("was in-use-key")), testSchemas(t), jsonstate.Options{AlsoHide: later.Secrets()})
	want := []string{"any_note.a text copy", "any_server.a id other_version", "any_server.a size other_version", "output.pin value other_version"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOnlyEncryptedParametersAreLookedForElsewhere(t *testing.T) {
	t.Parallel()
	schemas := parseSchemas(t, []byte(`{"format_version":"1.0","provider_schemas":{"example.com/test/any":{"resource_schemas":{
		"any_note":{"block":{"attributes":{"text":{"type":"string","optional":true}}}},
		"aws_ssm_parameter":{"block":{"attributes":{"type":{"type":"string","optional":true},"value":{"type":"string","optional":true,"sensitive":true}}}}}}}}`))
	const marked, copied = "aws_ssm_parameter.a value schema", "any_note.a text copy"
	for kind, want := range map[string][]string{"String": {marked}, "StringList": {marked}, "SecureString": {copied, marked}} {
		parameter := resource("aws_ssm_parameter", `{"attributes":{"type":"`+kind+`","value":"eu-west-1"},"sensitive_attributes":[`+path("value")+`]}`)
		if got := hidden(t, stateOf(parameter, note("arn:aws:ec2:eu-west-1:1:vpc")), schemas, jsonstate.Options{}); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", kind, got)
		}
	}
}
