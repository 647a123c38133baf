// Package compare gives a benchmark's figures as ratios to the first release. The two run in turn, so
// that whatever else slows the machine slows both.
package compare

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

// Rounds is how often each of the two runs.
var Rounds = flag.Int("rounds", 3, "runs of each of the two programs that a benchmark compares")

// Figures is one run's results, by name.
type Figures map[string]float64

// Spread is the results of several runs.
type Spread []float64

// Median takes the higher of two in the middle.
func (s Spread) Median() float64 { return slices.Sorted(slices.Values(s))[len(s)/2] }

func (s Spread) String() string {
	if len(s) == 0 {
		return "not run"
	}
	return fmt.Sprintf("%.4g (%.4g to %.4g)", s.Median(), slices.Min(s), slices.Max(s))
}

// WithRelease runs a measurement with each build in turn, given as stack.Options.Bin, and prints every figure with its ratio.
func WithRelease(b *testing.B, measure func(b *testing.B, bin string, isReleased bool) Figures) {
	b.Helper()
	released, current := stack.Builds(b)
	var before, after, ratios = map[string]Spread{}, map[string]Spread{}, map[string]Spread{}
	for range *Rounds {
		var old, now Figures
		b.Run("released", func(b *testing.B) { old = measure(b, released, true) })
		b.Run("current", func(b *testing.B) { now = measure(b, current, false) })
		for name, value := range now {
			after[name] = append(after[name], value)
			if was, measured := old[name]; measured {
				before[name], ratios[name] = append(before[name], was), append(ratios[name], value/was)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		fmt.Printf("%s: %s is %s; released %s; ratio %s\n", b.Name(), name, after[name], before[name], ratios[name])
	}
}
