package statefile_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/statefile"
)

func parse(t *testing.T, text string) *statefile.State {
	t.Helper()
	state, err := statefile.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return state
}

func assertEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func withResources(resources ...string) string {
	return `{"version":4,"resources":[` + strings.Join(resources, ",") + `]}`
}

func resource(module, mode, name, instance string) string {
	return fmt.Sprintf(`{"module":%q,"mode":%q,"type":"x_t","name":%q,"instances":[%s]}`, module, mode, name, instance)
}

// describe gives each instance's address, followed by its deposed key and "tainted" if they apply.
func describe(instances []*statefile.Instance) (lines []string) {
	for _, i := range instances {
		line := strings.TrimSpace(i.FullAddress() + " " + i.Deposed)
		if i.Tainted {
			line += " tainted"
		}
		lines = append(lines, line)
	}
	return lines
}

func TestInstancesAreSortedWhateverTheStoredOrder(t *testing.T) {
	t.Parallel()
	resources := []string{
		resource("", "data", "z", `{}`),
		resource("", "managed", "a", `{}`),
		resource("", "managed", "a", `{"deposed":"00000001"}`),
		resource("", "managed", "a", `{"index_key":2}`),
		resource("", "managed", "a", `{"index_key":10,"status":"tainted"}`),
		resource("", "managed", "a", `{"index_key":"1"}`),
		resource("", "managed", "b", `{}`),
		resource("module.a", "managed", "a", `{}`),
		resource("module.a.module.z", "managed", "a", `{}`),
		resource("module.b", "data", "a", `{}`),
	}
	want := []string{
		"data.x_t.z", "x_t.a", "x_t.a 00000001", "x_t.a[2]", "x_t.a[10] tainted", `x_t.a["1"]`, "x_t.b",
		"module.a.x_t.a", "module.a.module.z.x_t.a", "module.b.data.x_t.a",
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 20 {
		random.Shuffle(len(resources), func(i, j int) { resources[i], resources[j] = resources[j], resources[i] })
		state := parse(t, withResources(resources...))
		assertEqual(t, describe(state.Instances), want)
		for n, i := range state.Instances {
			assertEqual(t, i.Number, n)
		}
	}
}

func TestAModuleGetsItsMissingParentAndOneSpelling(t *testing.T) {
	t.Parallel()
	root := parse(t, withResources(
		resource(`module.a["k"].module.b`, "managed", "one", `{}`),
		resource(`module.a[ "\u006b" ].module.b`, "managed", "two", `{}`),
	)).Root
	if len(root.Children) != 1 || len(root.Children[0].Children) != 1 {
		t.Fatalf("the root has the children %+v, want one with one child", root.Children)
	}
	parent := root.Children[0]
	assertEqual(t, parent.Address, `module.a["k"]`)
	assertEqual(t, describe(parent.Children[0].Instances), []string{`module.a["k"].module.b.x_t.one`, `module.a["k"].module.b.x_t.two`})
}

func TestProviderComesFromTheInstanceThenTheResourceThenTheType(t *testing.T) {
	t.Parallel()
	var got []address.Provider
	for _, i := range parse(t, withResources(
		`{"mode":"managed","type":"x_t","name":"a","provider":"provider[\"example.com/a/resource\"]","instances":[
			{"index_key":0,"provider":"provider[\"example.com/a/instance\"].alias[0]"},{"index_key":1}]}`,
		resource("", "managed", "b", `{}`),
	)).Instances {
		got = append(got, *i.Provider)
	}
	assertEqual(t, got, []address.Provider{
		{Address: "example.com/a/instance", Name: "instance"}, {Address: "example.com/a/resource", Name: "resource"}, {Name: "x"},
	})
}

func TestEmptyMeansNoOutputAndNoResource(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]bool{
		`{"version":4,"outputs":null,"resources":[]}`:                true,
		`{"version":3,"modules":[{"path":["root"],"resources":{}}]}`: true,
		`{"version":4,"outputs":{"o":{"value":1,"type":"number"}}}`:  false,
		withResources(resource("", "managed", "no_instances", "")):   false,
	} {
		if got := parse(t, text).Empty; got != want {
			t.Errorf("%s: Empty is %t", text, got)
		}
	}
}

func TestLegacyResourcesBecomeInstances(t *testing.T) {
	t.Parallel()
	state := parse(t, `{"version":1,"modules":[{"path":["root","m"],"resources":{
		"x_t.a.3":{"primary":{"id":"i","meta":{"schema_version":"2"},"attributes":{"k":"v"}},"deposed":[{"id":"d"}]},
		"data.x_t.b":{"primary":{"id":"i"}},
		"x_t.c":{"tainted":[{"id":"first"},{"id":"second"}]}}}]}`)
	assertEqual(t, describe(state.Instances), []string{
		"module.m.data.x_t.b", "module.m.x_t.a[3]", "module.m.x_t.a[3] 00000001", "module.m.x_t.c tainted", "module.m.x_t.c 00000001 tainted",
	})
	attributes, _ := state.Instances[1].Flat.Expand(schema.Structure(schema.Object, nil), 0)
	assertEqual(t, string(attributes), `{"id":"i","k":"v"}`)
	assertEqual(t, state.Instances[1].SchemaVersion, 2)
}

func TestLegacyOutputsGetATypeFromTheirValue(t *testing.T) {
	t.Parallel()
	state := parse(t, `{"version":3,"modules":[
		{"path":["root"],"outputs":{"c":{"value":["a",1]},"b":{"value":{"k":true},"sensitive":true},"a":{"value":["a","b"]}}},
		{"path":["root","m"],"outputs":{"child":{"value":"v"}}}]}`)
	describeOutputs := func(outputs []statefile.Output) (lines []string) {
		for _, o := range outputs {
			lines = append(lines, fmt.Sprintf("%s %s %t", o.Name, o.Type.AppendJSON(nil), o.Sensitive))
		}
		return lines
	}
	assertEqual(t, describeOutputs(state.Outputs), []string{
		`a ["list","string"] false`, `b ["map","bool"] true`, `c ["tuple",["string","number"]] false`,
	})
	assertEqual(t, describeOutputs(state.ChildOutputs), []string{`child "string" false`})
}

func TestChecksAreSortedAndUnknownKindsSkipped(t *testing.T) {
	t.Parallel()
	state := parse(t, `{"version":4,"check_results":[
		{"object_kind":"output","config_addr":"output.o","status":"new"},
		{"object_kind":"future","config_addr":"["},
		{"object_kind":"resource","config_addr":"module.m.data.x_t.a","status":"fail","objects":[
			{"object_addr":"module.m[0].data.x_t.a[1]","status":"fail","failure_messages":["b","a"]},
			{"object_addr":"module.m[0].data.x_t.a[0]","status":"pass"}]}]}`)
	object := func(key int64, status string, messages ...string) statefile.CheckResult {
		return statefile.CheckResult{
			Address: fmt.Sprintf("module.m[0].data.x_t.a[%d]", key), Module: "module.m[0]", Mode: "data", Type: "x_t", Name: "a",
			Key: address.Key{Kind: address.IntKey, Int: key}, Status: status, Messages: messages,
		}
	}
	assertEqual(t, state.Checks, []statefile.Check{
		{
			Kind:        "resource",
			CheckResult: statefile.CheckResult{Address: "module.m.data.x_t.a", Module: "module.m", Mode: "data", Type: "x_t", Name: "a", Status: "fail"},
			Objects:     []statefile.CheckResult{object(0, "pass"), object(1, "fail", "a", "b")},
		},
		{Kind: "output_value", CheckResult: statefile.CheckResult{Address: "output.o", Name: "o", Status: "unknown"}},
	})
}

func TestAnInvalidMemberIsNamedAndNotQuoted(t *testing.T) {
	t.Parallel()
	instance := func(members string) string { return withResources(resource("", "managed", "a", "{"+members+"}")) }
	check := func(members string) string { return `{"version":4,"check_results":[{` + members + `}]}` }
	for _, c := range []struct{ text, want string }{
		{`{"version":0}`, "not a format"},
		{`{"version":4,"terraform_version":"hunter2"}`, `"terraform_version"`},
		{`{"version":4,"resources":"hunter2"}`, `the state: "resources"`},
		{`{"version":4,"outputs":{"o":{"type":"string"}}}`, `output.o: "value"`},
		{`{"version":4,"outputs":{"o":{"value":1,"type":"hunter2"}}}`, `output.o: "type"`},
		{`{"version":3,"modules":[{"path":["hunter2"]}]}`, `"path"`},
		{instance(`"index_key":1e30`), `"index_key"`},
		{instance(`"index_key":7,"deposed":"hunter2"`), `x_t.a[7]: "deposed"`},
		{instance(`"schema_version":-1`), `"schema_version"`},
		{instance(`"identity":"hunter2"`), `"identity"`},
		{instance(`"attributes_flat":{"k":["hunter2"]}`), `"attributes_flat"`},
		{instance(`"dependencies":[1]`), `"dependencies"`},
		{instance(`"sensitive_attributes":[[{"type":"index","value":{"value":"hunter2"}}]]`), `"sensitive_attributes"`},
		{check(`"object_kind":"var","config_addr":"output.hunter2"`), `"config_addr"`},
		{check(`"object_kind":"resource","config_addr":"x_t.a","objects":[{"object_addr":"hunter2["}]`), `"object_addr"`},
	} {
		_, err := statefile.Parse([]byte(c.text))
		refused, ok := errors.AsType[*refusal.Error](err)
		if !ok || refused.Cause != refusal.Invalid || !strings.Contains(refused.Message, c.want) || strings.Contains(refused.Message, "hunter2") {
			t.Errorf("%s: got %v, want a refusal with %s", c.text, err, c.want)
		}
	}
}
