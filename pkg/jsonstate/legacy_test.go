package jsonstate_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// oldStates pairs each old state with the same state in format 4.
var oldStates = map[string][2]string{
	"format 1": {
		`{"version":1,"modules":[{"path":["root"],"outputs":{"o":"v"},"resources":{
			"any_server.a":{"depends_on":["any_note.b"],"primary":{"id":"x","meta":{"schema_version":"1"},
				"attributes":{"tags.#":"1","tags.k":"v","zones.#":"0"}}},
			"any_note.b":{"primary":null,"tainted":[{"id":"t1"},{"id":"t2"}]}}}]}`,
		`{"version":4,"outputs":{"o":{"value":"v","type":"string"}},"resources":[` + server(`{"id":"x","tags":{"k":"v"}}`) + `,
			{"mode":"managed","type":"any_note","name":"b","instances":[
				{"status":"tainted","attributes":{"id":"t1"}},{"status":"tainted","deposed":"00000001","attributes":{"id":"t2"}}]}]}`,
	},
	"format 2 outputs": {
		`{"version":2,"terraform_version":"0.7.0","modules":[{"path":["root"],"outputs":{
			"list":{"type":"list","value":[["a"],["b"]]},"map":{"type":"map","value":{"a":{"b":"c"}},"sensitive":true},
			"mixed":{"type":"list","value":["a",["b"]]},"none":{"type":"map","value":{}}}}]}`,
		`{"version":4,"terraform_version":"0.7.0","outputs":{
			"list":{"type":["list",["list","string"]],"value":[["a"],["b"]]},
			"map":{"type":["map",["map","string"]],"value":{"a":{"b":"c"}},"sensitive":true},
			"mixed":{"type":["tuple",["string",["tuple",["string"]]]],"value":["a",["b"]]},"none":{"type":["object",{}],"value":{}}}}`,
	},
	"format 3": {
		`{"version":3,"backend":{"type":"s3"},"modules":[{"path":["root","empty"],"resources":{}},
			{"path":["root","a","b"],"outputs":{"inner":{"value":"x"}},"resources":{
				"data.any_note.n.10":{"provider":"any.west","primary":{"id":"x","attributes":{"id":"y"}}},
				"any_server.s":{"provider":"module.a.provider.any",
					"primary":{"id":"x","tainted":true,"meta":{"schema_version":1},"attributes":{"zones.#":"0"}},"deposed":[{"id":"d"}]}}}]}`,
		`{"version":4,"resources":[
			{"module":"module.a.module.b","mode":"data","type":"any_note","name":"n","provider":"provider[\"registry.terraform.io/-/any\"]",
				"instances":[{"index_key":10,"attributes":{"id":"y"}}]},
			{"module":"module.a.module.b","mode":"managed","type":"any_server","name":"s","provider":"provider[\"example.com/test/any\"]","instances":[
				{"status":"tainted","schema_version":1,"attributes":{"id":"x","zones":[]}},{"deposed":"00000001","attributes":{"id":"d"}}]}]}`,
	},
}

func TestOldFormats(t *testing.T) {
	t.Parallel()
	for name, states := range oldStates {
		exact := jsonstate.Options{MinFidelity: jsonstate.Exact}
		got, _ := render(t, []byte(states[0]), testSchemas(t), exact)
		want, _ := render(t, []byte(states[1]), testSchemas(t), exact)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
