package jsonstate_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestEachGenerationOfTheBuiltInProviderIsExact(t *testing.T) {
	t.Parallel()
	const text = `{"value":"hunter2","type":"string"}`
	data := func(name, attributes string) string {
		return strings.Replace(builtin("managed", "terraform_data", attributes, ""), `"name":"a"`, `"name":"`+name+`"`, 1)
	}
	for want, resources := range map[string][]string{
		`{"id":"x","input":null,"output":null,"triggers_replace":null}`:              {data("a", `{"id":"x"}`)},
		`{"id":"x","input":null,"output":null,"store":null,"triggers_replace":null}`: {data("a", `{"id":"x","store":null}`)},
		// An instance that the newer Terraform has not yet rewritten is shown as that would show it.
		`{"id":"old","input":null,"output":null,"store":null,"triggers_replace":null}`: {data("a", `{"id":"old"}`), data("b", `{"store":null}`)},
		`"sensitive":true,"sensitive_output":"hunter2","version":null},"triggers_replace":null},"sensitive_values":{"store":{"sensitive_output":true}}`: {
			data("a", `{"store":{"sensitive":true,"sensitive_output":`+text+`}}`),
		},
	} {
		if got, _ := render(t, stateOf(resources...), nil, jsonstate.Options{MinFidelity: jsonstate.Exact}); !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
	repeated := builtin("managed", "terraform_data", `{"store":{"input":`+text+`,"output":`+text+`}}`, path("store", "input"))
	if got := hidden(t, stateOf(repeated), nil, jsonstate.Options{}); !slices.Contains(got, "terraform_data.a store.output repeated_input") {
		t.Errorf("redaction hides %q", got)
	}
}

func TestFlatRemoteStateKeepsEveryValue(t *testing.T) {
	t.Parallel()
	for flat, want := range map[string]string{
		`"l.#":"11","l.0":"a","l.10":"c","l.2":"b"`:                                              `"outputs":{"l":["a","b","c"]}`,
		`"l.#":"0","m.%":"0"`:                                                                    `"outputs":{"l":[],"m":{}}`,
		`"m.%":"2","m.a.b":"1","m.c.#":"1","m.c.0.%":"1","m.c.0.k":"v"`:                          `"outputs":{"m":{"a.b":"1","c":[{"k":"v"}]}}`,
		`"m.#":"1","m.key":"from before format 3"`:                                               `"outputs":{"m":{"key":"from before format 3"}}`,
		`"a":"text","a.%":"1","a.b":"also"`:                                                      `"outputs":{"a":"text","a.%":"1","a.b":"also"}`,
		`"config.%":"1","config.bucket":"b","defaults.%":"1","defaults.d":"v","environment":"e"`: `"config":{"bucket":"b"},"defaults":{"d":"v"},"environment":"e","id":"then"`,
	} {
		state := `{"version":3,"modules":[{"path":["root"],"resources":{"data.terraform_remote_state.a":{"primary":{"id":"then","attributes":{` + flat + `}}}}}]}`
		if got, _ := render(t, []byte(state), nil, jsonstate.Options{MinFidelity: jsonstate.Exact}); !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}
