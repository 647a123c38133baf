package fleet_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"testing"

	"github.com/statemill/statemill/internal/fleet"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func instances(t *testing.T, s fleet.State) (all []json.RawMessage) {
	t.Helper()
	var state struct {
		Resources []struct{ Instances []json.RawMessage }
	}
	if err := json.Unmarshal(s.Bytes(), &state); err != nil {
		t.Fatal(err)
	}
	for _, r := range state.Resources {
		all = append(all, r.Instances...)
	}
	return all
}

func TestRendersExactly(t *testing.T) {
	schemas, err := jsonstate.ParseSchemas(fleet.Schemas())
	if err != nil {
		t.Fatal(err)
	}
	for _, count := range []int{0, 1, 7, 100} {
		s := fleet.State{Instances: count}
		report, err := jsonstate.Render(t.Context(), io.Discard, s.Bytes(), schemas, jsonstate.Options{})
		if err != nil || report.Fidelity != jsonstate.Exact {
			t.Errorf("%d instances: %+v, %v", count, report, err)
		}
		if got := len(instances(t, s)); got != count {
			t.Errorf("got %d instances, want %d", got, count)
		}
	}
}

func TestSerialsDifferInAFewInstances(t *testing.T) {
	for serial := range uint64(40) {
		before := instances(t, fleet.State{Instances: 100, Serial: serial})
		changed := 0
		for i, after := range instances(t, fleet.State{Instances: 100, Serial: serial + 1}) {
			if !bytes.Equal(before[i], after) {
				changed++
			}
		}
		if changed < 2 || changed > 3 {
			t.Errorf("%d instances changed after serial %d", changed, serial)
		}
	}
}

func TestSizeIsRealistic(t *testing.T) {
	state := fleet.State{Instances: 1000, Seed: 7}.Bytes()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(state); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	if each, ratio := len(state)/1000, len(state)/packed.Len(); each < 2300 || each > 2500 || ratio < 8 || ratio > 25 {
		t.Errorf("an instance takes %d bytes, and compresses %d times", each, ratio)
	}
}
