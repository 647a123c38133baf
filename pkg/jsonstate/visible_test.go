package jsonstate_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestAnIDStaysVisibleUnlessItIsTheSecret(t *testing.T) {
	t.Parallel()
	const text = `{"type":"string","optional":true}`
	const block = `{"block":{"attributes":{"id":` + text + `,"arn":` + text + `,"name":` + text + `,"note":` + text + `,
		"data":{"type":["map","string"],"optional":true,"sensitive":true},"result":{"type":"string","optional":true,"sensitive":true}}}}`
	var types []string
	for _, name := range []string{"any_object", "any_holder", "any_api_key", "random_string", "random_pet"} {
		types = append(types, fmt.Sprintf("%q:%s", name, block))
	}
	schemas := parseSchemas(t, []byte(`{"format_version":"1.0","provider_schemas":{"example.com/test/any":{"resource_schemas":{`+strings.Join(types, ",")+`}}}}`))
	of := func(typeName, attributes string) string { return resource(typeName, `{"attributes":{`+attributes+`}}`) }
	const arn = "arn:aws:rds:eu-west-2:111122223333:db:shop-orders"
	database, bucket := of("any_object", `"id":"db-ABCDEFGH","name":"shop-orders","arn":"`+arn+`"`), of("any_object", `"id":"shop-assets"`)
	for name, c := range map[string]struct {
		key, value string
		resources  []string
		hidden     bool
	}{
		"an ID":                      {"bucket", "shop-assets", []string{bucket}, false},
		"an ARN":                     {"db", arn, []string{database}, false},
		"a region":                   {"where", "eu-west-2", []string{database}, false},
		"a region of Azure":          {"where", "westeurope", []string{of("any_object", `"note":"westeurope"`)}, false},
		"an account":                 {"account", "111122223333", []string{database}, false},
		"the name in an ARN":         {"db", "shop-orders", []string{database}, false},
		"a project":                  {"project", "shop-prod", []string{of("any_object", `"id":"projects/shop-prod/topics/t"`)}, false},
		"a key's public half":        {"access_key_id", "KEYID00001", []string{of("any_api_key", `"id":"KEYID00001","result":"FAKE-other"`)}, false},
		"named after a pet":          {"bucket", "shop-assets", []string{bucket, of("random_pet", `"id":"shop-assets"`)}, false},
		"a key that is its ID":       {"a", "FAKE-value", []string{of("any_api_key", `"id":"FAKE-value"`)}, true},
		"a random string":            {"a", "FAKE-value", []string{of("random_string", `"id":"FAKE-value"`)}, true},
		"named after one":            {"a", "shop-assets", []string{bucket, of("random_string", `"id":"shop-assets"`)}, true},
		"under a secret's name":      {"db_password", "shop-assets", []string{bucket}, true},
		"also marked by itself":      {"a", "shop-assets", []string{bucket, of("any_api_key", `"result":"shop-assets"`)}, true},
		"an ID that embeds a secret": {"a", "FAKE-value", []string{of("any_object", `"id":"api:FAKE-value"`)}, true},
		"an ARN that embeds one":     {"a", "FAKE-value", []string{of("any_object", `"arn":"arn:aws:x:::keys/FAKE-value"`)}, true},
	} {
		for place, state := range map[string]string{
			"a map": string(stateOf(append(c.resources, of("any_holder", fmt.Sprintf(`"data":{%q:%q}`, c.key, c.value)))...)),
			"an output": fmt.Sprintf(`{"version":4,"outputs":{%q:{"value":%q,"type":"string","sensitive":true}},"resources":[%s]}`,
				c.key, c.value, strings.Join(c.resources, ",")),
		} {
			document, report := render(t, []byte(state), schemas, jsonstate.Options{Redact: true, ListHidden: true})
			if strings.Contains(document, c.value) == c.hidden {
				t.Errorf("%s in %s: hidden should be %t: %s", name, place, c.hidden, document)
			}
			if !slices.ContainsFunc(report.Hidden, func(h jsonstate.Hidden) bool { return h.Path == "data" || h.Path == "value" }) {
				t.Errorf("%s in %s: the marked place is shown", name, place)
			}
		}
	}
}

// typed writes a JSON object of strings and objects as a dynamic value.
func typed(t *testing.T, object string) string {
	var typeOf func(any) any
	typeOf = func(v any) any {
		members, isObject := v.(map[string]any)
		if !isObject {
			return "string"
		}
		types := map[string]any{}
		for name, member := range members {
			types[name] = typeOf(member)
		}
		return []any{"object", types}
	}
	var v any
	if err := json.Unmarshal([]byte(object), &v); err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(map[string]any{"value": v, "type": typeOf(v)})
	return string(text)
}

func TestRemoteStateShowsOnlyWhereItIs(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ backend, config, marks, want string }{
		{"s3", `{"bucket":"b","key":"k","profile":"p","secret_key":"s","endpoints":{"s3":"https://s3","sts":"x"},"assume_role":{"key":"x"}}`, "",
			`{"assume_role":null,"bucket":"b","endpoints":{"s3":"https://s3","sts":null},"key":"k","profile":null,"secret_key":null}`},
		{"gcs", `{"bucket":"b","prefix":"p","encryption_key":"x"}`, path("config", "bucket"), `{"bucket":null,"encryption_key":null,"prefix":"p"}`},
		{"azurerm", `{"container_name":"c","key":"a/FAKE-marked","storage_account_name":"a"}`, "", `{"container_name":"c","key":null,"storage_account_name":"a"}`},
		{"remote", `{"organization":"o","token":"t","workspaces":{"name":"w"}}`, "", `{"organization":"o","token":null,"workspaces":{"name":"w"}}`},
		{"http", `{"address":"https://h/state","username":"u"}`, "", `{"address":"https://h/state","username":null}`},
		{"http", `{"address":"https://abc@h/state"}`, "", `{"address":null}`},
		{"http", `{"address":"https://h/state?t=abc"}`, "", `{"address":null}`},
		{"other", `{"key":"k"}`, "", `{"key":null}`},
	} {
		state := stateOf(server(`{"password":"FAKE-marked"}`), builtin("data", "terraform_remote_state", `{"backend":"`+c.backend+`","config":`+typed(t, c.config)+`}`, c.marks))
		if document, _ := render(t, state, testSchemas(t), jsonstate.Options{Redact: true}); !strings.Contains(document, `"config":`+c.want) {
			t.Errorf("no %s in %s", c.want, document)
		}
	}
}

func TestOnlySecretsAreListedAsSecrets(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ resources, want []string }{
		"a secret and its copy": {[]string{server(`{"password":"FAKE-marked"}`), note("has FAKE-marked")}, []string{"text copy", "password schema"}},
		"empty":                 {[]string{server(`{"password":"","tags":{}}`, `"sensitive_attributes":[`+path("tags")+`]`)}, nil},
		"null in a set":         {[]string{resource("any_vault", `{"attributes":{"login":[{"user":"u"}]}}`)}, nil},
		"set in a set":          {[]string{resource("any_vault", `{"attributes":{"login":[{"user":"u"},{"key":"k"}]}}`)}, []string{"login schema"}},
		"no schema": {
			[]string{resource("any_unknown", `{"attributes":{"a":"not-described","b":"x"},"sensitive_attributes":[`+path("b")+`]}`), note("has not-described")},
			[]string{"b state"},
		},
		"remote state": {
			[]string{builtin("data", "terraform_remote_state", `{"backend":"s3","outputs":`+typed(t, `{"vpc":"v"}`)+`,"config":`+typed(t, `{"profile":"p","secret_key":"s"}`)+`}`, "")},
			[]string{"config.secret_key secret_name"},
		},
	} {
		var got []string
		for _, item := range prepared(t, stateOf(c.resources...)).Items() {
			text, held := item.AppendRedactedListing(nil)
			if want := item.AppendRedacted(nil); string(text) != string(want) {
				t.Errorf("%s: got %s, want %s", name, text, want)
			}
			for _, h := range held {
				got = append(got, h.Path+" "+h.Rule)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
