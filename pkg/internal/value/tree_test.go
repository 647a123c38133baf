package value_test

import (
	"slices"
	"testing"

	"github.com/statemill/statemill/internal/fixtures/statetest"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/value"
)

func parseJSON(t *testing.T, text string) scan.Value {
	t.Helper()
	v, err := scan.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func parseType(t *testing.T, notation string) *schema.Type {
	t.Helper()
	typ, err := schema.ParseType(parseJSON(t, notation))
	if err != nil {
		t.Fatalf("%s: %v", notation, err)
	}
	return typ
}

func decode(t *testing.T, typ *schema.Type, stored string) (*value.Tree, value.Fit) {
	t.Helper()
	tree := new(value.Tree)
	return tree, tree.Decode(value.Input{JSON: parseJSON(t, stored)}, typ)
}

func TestDecode(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, notation, stored, want string
		mismatches, nulls            int
	}{
		{"conversions", `["tuple",["string","number","bool"]]`, `[1.50,"007","1"]`, `["1.50",7,true]`, 0, 0},
		{"exponents", `["list","number"]`, `[1e3,-25e-4,1.50]`, `[1000,-0.0025,1.5]`, 0, 0},
		{"normal form and escapes", `"string"`, `"e\u0301<\/"`, `"é\u003c/"`, 0, 0},
		{"a map with a repeated key", `["map","number"]`, `{"b":1,"a":2,"b":3}`, `{"a":2,"b":3}`, 0, 0},
		{"a set of numbers", `["set","number"]`, `[10,null,9,-1,1e1]`, `[-1,9,10,null]`, 0, 0},
		{"a set of lists sorts as text", `["set",["list","number"]]`, `[[9],[10]]`, `[[10],[9]]`, 0, 0},
		{"elements with one hash", `["set",["list","number"]]`, `[[12345678902],[12345678901],[12345678902]]`, `[[12345678902],[12345678901]]`, 0, 0},
		{"an absent attribute", `["object",{"a":"bool","b":"bool"}]`, `{"b":null}`, `{"a":null,"b":null}`, 0, 1},
		{"an undescribed attribute", `["object",{"b":"number"}]`, `{"b":1e1,"a":[1e1]}`, `{"a":[1e1],"b":10}`, 1, 0},
		{"wrong types", `["list","number"]`, `["x",{"k": 1},2]`, `["x",{"k":1},2]`, 2, 0},
		{"a tuple of the wrong length", `["tuple",["string"]]`, `[1,2]`, `[1,2]`, 1, 0},
		{"a dynamic value", `"dynamic"`, `{"value":{},"type":["object",{"a":"bool"}]}`, `{"a":null}`, 0, 0},
		{"a dynamic value of the wrong type", `"dynamic"`, `{"value":[2,3],"type":["list","bool"]}`, `{"value":[2,3],"type":["list","bool"]}`, 1, 0},
	} {
		tree, fit := decode(t, parseType(t, c.notation), c.stored)
		if got := string(tree.AppendValue(nil)); got != c.want || fit.Mismatches != c.mismatches || fit.Nulls != c.nulls {
			t.Errorf("%s: got %s with %+v, want %s with %d mismatches and %d nulls", c.name, got, fit, c.want, c.mismatches, c.nulls)
		}
	}
}

// The renderer chooses a schema with Measure, and then decodes every instance with one Tree.
func TestMeasureAndAReusedTreeAgreeWithAFreshDecode(t *testing.T) {
	t.Parallel()
	var reused value.Tree
	for seed := range uint64(500) {
		g := statetest.New(seed)
		own, stored := g.Value()
		unrelated, _ := g.Value()
		for _, notation := range [][]byte{own, unrelated} {
			typ, in := parseType(t, string(notation)), value.Input{JSON: parseJSON(t, string(stored))}
			fresh, want := decode(t, typ, string(stored))
			if got := reused.Measure(in, typ, value.Unbounded); got != want {
				t.Fatalf("seed %d: measured %+v, but decoded %+v", seed, got, want)
			}
			reused.Decode(in, typ)
			if got, want := reused.AppendValue(nil), fresh.AppendValue(nil); !slices.Equal(got, want) {
				t.Fatalf("seed %d: a reused tree wrote %s, want %s", seed, got, want)
			}
		}
	}
}

func TestMeasureStopsOnceItExceedsTheBound(t *testing.T) {
	t.Parallel()
	in, typ := value.Input{JSON: parseJSON(t, `["a","b","c","d"]`)}, parseType(t, `["list","bool"]`)
	if fit := new(value.Tree).Measure(in, typ, value.Fit{Mismatches: 1}); fit.Mismatches != 2 {
		t.Errorf("counted %d of 4 mismatches, want it to stop at 2", fit.Mismatches)
	}
}

func TestTypeResolvesDynamicParts(t *testing.T) {
	t.Parallel()
	tree, _ := decode(t, parseType(t, `["object",{"absent":"dynamic","list":["list","dynamic"]}]`), `{"list":[null,{"value":1,"type":"number"}]}`)
	if got := string(tree.Type().AppendJSON(nil)); got != `["object",{"absent":"dynamic","list":["list","number"]}]` {
		t.Errorf("the type is %s", got)
	}
}

// serverType has one sensitive attribute, named secret.
func serverType(t *testing.T) *schema.Type {
	t.Helper()
	return schema.Structure(schema.Object, []schema.Field{
		{Name: "list", Type: parseType(t, `["list","string"]`)},
		{Name: "map", Type: parseType(t, `["map","string"]`)},
		{Name: "secret", Type: parseType(t, `["object",{"key":"string"}]`), Sensitive: true},
		{Name: "set", Type: parseType(t, `["set","string"]`)},
	})
}

func TestMark(t *testing.T) {
	t.Parallel()
	attribute := func(name string) string { return `{"type":"get_attr","value":"` + name + `"}` }
	index := func(key, kind string) string {
		return `{"type":"index","value":{"value":` + key + `,"type":"` + kind + `"}}`
	}
	for _, c := range []struct {
		name, stored, path string
		thorough           bool
		want               string
	}{
		{"a list element", `{"list":["a","b"]}`, attribute("list") + "," + index("1", "number"), false, `{"list":[false,true],"secret":true}`},
		{"past a list's end", `{"list":["a"]}`, attribute("list") + "," + index("1", "number"), false, `{"list":[false],"secret":true}`},
		{"a map element", `{"map":{"a":"","b\n":""}}`, attribute("map") + "," + index(`"b\n"`, "string"), false, `{"map":{"b\n":true},"secret":true}`},
		{"a set element marks the set", `{"set":["a","b"]}`, attribute("set") + "," + index(`"b"`, "string"), false, `{"secret":true,"set":true}`},
		{"an unreadable key marks the container", `{"list":["a"]}`, attribute("list") + "," + index(`"x"`, "number"), false, `{"list":true,"secret":true}`},
		{"a map key written as an attribute", `{"map":{"a":""}}`, attribute("map") + "," + attribute("a"), false, `{"map":{},"secret":true}`},
		{"the same, when thorough", `{"map":{"a":""}}`, attribute("map") + "," + attribute("a"), true, `{"map":{"a":true},"secret":true}`},
		{"what does not fit", `{"list":["a",[]],"old":1}`, attribute("absent"), false, `{"list":[false,true],"old":true,"secret":true}`},
	} {
		typ := serverType(t)
		tree, _ := decode(t, typ, c.stored)
		tree.Mark(value.Sensitivity{Types: []*schema.Type{typ}, Paths: parseJSON(t, "[["+c.path+"]]"), Thorough: c.thorough})
		if got := string(tree.AppendMarks(nil)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestRedactNullsSecretsAndTheirCopies(t *testing.T) {
	t.Parallel()
	typ := serverType(t)
	tree, _ := decode(t, typ, `{"secret":{"key":"top\nsecret"},"old":["unknown-token"],
		"list":["a top\nsecret copy","public text","unknown-token"],"map":{"top\nsecret":"v"}}`)
	tree.Mark(value.Sensitivity{Types: []*schema.Type{typ}})
	var found secrets.Collector
	tree.Collect(value.Collection{Into: &found, Search: new(secrets.Searcher)})
	changed := tree.Redact(value.Redaction{Search: &secrets.Searcher{Known: []*secrets.Set{found.Set()}}}) != secrets.None
	const want = `{"list":[null,"public text",null],"map":null,"old":null,"secret":null,"set":null}`
	if got := string(tree.AppendValue(nil)); got != want || !changed {
		t.Errorf("got %s and %t, want %s and true", got, changed, want)
	}
}

func TestProblemsShowNoMapKeyAndNothingBeneathASecret(t *testing.T) {
	t.Parallel()
	typ := serverType(t)
	tree, _ := decode(t, typ, `{"map":{"hunter2":[],"other":[]},"old":1,"secret":{"hunter2":1}}`)
	got := tree.Problems(value.Sensitivity{Types: []*schema.Type{typ}}, false)
	if want := []value.Problem{{Path: "map[*]"}, {Path: "old", Undescribed: true}, {Path: "secret", Undescribed: true}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
