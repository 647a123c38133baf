package jsonstate_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/pkg/jsonstate"
)

func TestOutputDoesNotDependOnTheNumberOfCores(t *testing.T) {
	state, schemas := fleet.State{Instances: 2000}.Bytes(), parseSchemas(t, fleet.Schemas())
	// One instance in the middle does not fit.
	at := len(state)/2 + bytes.Index(state[len(state)/2:], []byte(`"id":`))
	state = slices.Concat(state[:at], []byte(`"unknown": 1, `), state[at:])
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, opts := range []jsonstate.Options{{}, {Redact: true}} {
		runtime.GOMAXPROCS(1)
		want, wantReport := render(t, state, schemas, opts)
		if len(wantReport.Instances) != 1 {
			t.Fatalf("%d instances are not exact, want 1", len(wantReport.Instances))
		}
		for _, cores := range []int{2, 3, 8} {
			runtime.GOMAXPROCS(cores)
			if got, report := render(t, state, schemas, opts); got != want || !reflect.DeepEqual(report, wantReport) {
				t.Errorf("%+v: the result on %d cores is not that on one", opts, cores)
			}
		}
	}
}

func TestAFailedWriteLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	reader, writer := io.Pipe()
	_ = reader.Close()
	_, err := jsonstate.Render(t.Context(), writer, fleet.State{Instances: 2000}.Bytes(), nil, jsonstate.Options{})
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v, want the writer's error", err)
	}
}
