package diff_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// TestAgainstDecodedStates checks the byte-level shortcuts against a comparison of fully decoded values.
func TestAgainstDecodedStates(t *testing.T) {
	t.Parallel()
	schemas, err := jsonstate.ParseSchemas(fleet.Schemas())
	if err != nil {
		t.Fatal(err)
	}
	base := fleet.State{Instances: 400, Serial: 1, Seed: 1}
	for _, other := range []fleet.State{{Instances: 400, Serial: 30, Seed: 1}, {Instances: 350, Serial: 2, Seed: 1}, {Instances: 420, Serial: 1, Seed: 2}} {
		var sides [2]diff.Side
		var values [2]map[string]any
		var secrets [][]byte
		for n, description := range []fleet.State{base, other} {
			state, err := jsonstate.Prepare(t.Context(), description.Bytes(), schemas, nil)
			if err != nil {
				t.Fatal(err)
			}
			sides[n], values[n] = diff.All(state), map[string]any{}
			for _, item := range state.Items() {
				var decoded struct {
					Value     any
					Values    map[string]any
					Sensitive map[string]any `json:"sensitive_values"`
				}
				if err := json.Unmarshal(item.AppendJSON(nil), &decoded); err != nil {
					t.Fatal(err)
				}
				values[n][item.Address] = []any{decoded.Value, decoded.Values}
				for name, mark := range decoded.Sensitive {
					if secret, _ := decoded.Values[name].(string); mark == true && len(secret) >= 8 {
						secrets = append(secrets, []byte(secret))
					}
				}
			}
		}
		all, got := changes(t, sides[0], sides[1]), map[string]bool{}
		for _, c := range all {
			got[c.Address] = true
		}
		for _, side := range values {
			for address := range side {
				if want := !reflect.DeepEqual(values[0][address], values[1][address]); got[address] != want {
					t.Errorf("%+v: %s differs: %t, want %t", other, address, got[address], want)
				}
			}
		}
		text, _ := json.Marshal(all)
		for _, secret := range secrets {
			if bytes.Contains(text, secret) {
				t.Errorf("%+v: the changes hold the secret %s", other, secret)
			}
		}
		if len(all) == 0 || len(secrets) == 0 {
			t.Errorf("%+v: %d changes and %d secrets prove nothing", other, len(all), len(secrets))
		}
	}
}
