package jsonstate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestTheNamesOfASchemasAttributesCount(t *testing.T) {
	t.Parallel()
	const block = `{"block":{"attributes":{"id":{"type":"string"},"value":{"type":"string"},"secret":{"type":"string"},
		"random_password":{"type":"string"},"update_token":{"type":"string"},"encryption_key":{"type":"string"},"max_token":{"type":"number"},
		"credentials":{"type":["map","string"]},"site":{"type":["list",["object",{"password":"string","username":"string"}]]},
		"token_validity_units":{"type":["set",["object",{"access_token":"string"}]]}}}}`
	var types []string
	for _, name := range []string{"any_thing", "aws_api_gateway_usage_plan_key", "aws_secretsmanager_random_password", "google_cloud_run_v2_job"} {
		types = append(types, `"`+name+`":`+block)
	}
	schemas := parseSchemas(t, []byte(`{"provider_schemas":{"example.com/test/any":{"resource_schemas":{`+strings.Join(types, ",")+`}}}}`))
	for _, c := range []struct {
		typeName, attributes string
		want                 []string
	}{
		{"any_thing", `"id":"has made-up-value","site":[{"password":"made-up-value","username":"ann"}]`, []string{"id copy", "site[0].password secret_name"}},
		{"any_thing", `"id":"db-login-2","secret":"db-login-2"`, []string{"secret secret_name"}},
		{"any_thing", `"id":"eu-west-1","credentials":{"a":"eu-west-1"}`, []string{"credentials.a secret_name"}},
		{"any_thing", `"encryption_key":"bWFkZSB1cA=="`, []string{"encryption_key secret_name"}},
		{"any_thing", `"encryption_key":"1234abcd-12ab-34cd-56ef-1234567890ab","value":"Made-up-value","update_token":"Made-up-value"`, nil},
		{"any_thing", `"max_token":4096,"random_password":"","token_validity_units":[{"access_token":"hours"}]`, nil},
		{"aws_api_gateway_usage_plan_key", `"id":"k1","value":"made-up-value"`, []string{"value secret_name"}},
		{"aws_secretsmanager_random_password", `"id":"short","random_password":"short"`, []string{"id secret_name", "random_password secret_name"}},
		{"google_cloud_run_v2_job", `"secret":"DB_LOGIN"`, nil},
	} {
		state := stateOf(resource(c.typeName, `{"attributes":{`+c.attributes+`}}`))
		got := hidden(t, state, schemas, jsonstate.Options{})
		for i := range got {
			got[i] = strings.TrimPrefix(got[i], c.typeName+".a ")
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s with %s: got %q", c.typeName, c.attributes, got)
		}
		if plain, _ := render(t, state, schemas, jsonstate.Options{}); strings.Contains(plain, "true") {
			t.Errorf("a name marks a value without redaction: %s", plain)
		}
	}
}

func TestAManagedKeysIDUnderASecretsNameStaysVisibleElsewhere(t *testing.T) {
	t.Parallel()
	schemas := parseSchemas(t, []byte(`{"provider_schemas":{"example.com/test/any":{"resource_schemas":{
		"any_note":{"block":{"attributes":{"text":{"type":"string"}}}},
		"aws_kms_key":{"block":{"attributes":{"id":{"type":"string"},"arn":{"type":"string"}}}}}}}}`))
	const id = "1234abcd-12ab-34cd-56ef-1234567890ab"
	key := resource("aws_kms_key", `{"attributes":{"id":"`+id+`","arn":"arn:aws:kms:eu-west-1:1:key/`+id+`"}}`)
	got := hidden(t, stateOf(key, note("ENCRYPTION_KEY="+id)), schemas, jsonstate.Options{})
	if !slices.Equal(got, []string{"any_note.a text secret_name"}) {
		t.Errorf("got %q", got)
	}
}
