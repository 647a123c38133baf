package schemacache_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// outcome is what a state gives with a cache.
type outcome struct {
	Documents string
	Basis     jsonstate.Basis
	Origin    jsonstate.Origin
}

func outcomeOf(t *testing.T, c *schemacache.Cache, raw []byte, pins schemacache.Pins, unsure []string) outcome {
	t.Helper()
	var documents strings.Builder
	for _, redact := range []bool{false, true} {
		report, err := c.Render(t.Context(), &documents, raw, schemacache.RenderOptions{Pins: pins, Redact: redact})
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(&documents, report.Fidelity, report.Missing)
	}
	state, err := c.Prepare(t.Context(), raw, pins)
	if err != nil {
		t.Fatal(err)
	}
	origins, err := state.Origins(t.Context(), unsure)
	if err != nil {
		t.Fatal(err)
	}
	bases, err := state.Bases(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return outcome{documents.String(), bases[0], origins[0]}
}

func TestABasisHoldsOnlyWhileTheResultIsTheSame(t *testing.T) {
	t.Parallel()
	held := 0
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 0))
		pick := func(options ...string) string { return options[r.IntN(len(options))] }
		version := func() string { return pick("0.0.0-run.a", "1.0.0", "2.0.0", "3.0.0", "4.0.0", "5.0.0") }
		instance := func() string { return pick("x_a: id", "x_a: id key", "x_a: id key", "x_a: id old", "x_b: id") }
		c, raw := schemacache.New(newStore(), schemacache.Options{}), stateOf(official, instance(), instance(), instance())
		pins, unsure := schemacache.Pins{}, strings.Fields(pick("", official))
		if seed%2 == 0 {
			pins[official], pins[tofu] = version(), version()
		}
		was := outcomeOf(t, c, raw, pins, unsure)
		for range 10 {
			opts := pinned(version())
			opts.Replace = true
			mustImport(t, c, dump(pick(official, official, tofu), pick("x_a: id key", "x_a: id key", "x_a: id key!", "x_a: id old"), pick("x_b: id", "x_b: id", "x_c: id")), opts)
			snapshot, err := c.Snapshot(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			holds, errHolds := snapshot.Holds(t.Context(), was.Origin.Basis)
			if err := snapshot.Refresh(t.Context(), &was.Origin); err != nil || errHolds != nil {
				t.Fatal(err, errHolds)
			}
			now := outcomeOf(t, c, raw, pins, unsure)
			if holds, err := snapshot.Holds(t.Context(), was.Basis); err != nil || holds && was.Documents != now.Documents {
				t.Fatalf("seed %d: holds is %t, %v: %s", seed, holds, err, cmp.Diff(was, now))
			}
			for _, b := range []jsonstate.Basis{now.Basis, now.Origin.Basis} {
				if holds, err := snapshot.Holds(t.Context(), b); !holds {
					t.Fatalf("seed %d: the new basis %+v does not hold: %v", seed, b, err)
				}
			}
			if holds {
				held++
				if diff := cmp.Diff(was, now); diff != "" {
					t.Fatalf("seed %d: %s", seed, diff)
				}
			}
			was = now
		}
	}
	if held < 150 {
		t.Errorf("a basis held only %d times", held)
	}
}
