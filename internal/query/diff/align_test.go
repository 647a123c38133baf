package diff

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func TestGapsTurnOneSequenceIntoTheOther(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	sequence := func(kinds int) []string {
		s := make([]string, random.IntN(12))
		for n := range s {
			s[n] = strconv.Itoa(random.IntN(kinds))
		}
		return s
	}
	for round := range 5000 {
		before, after := sequence(2+round%12), sequence(2+round%12)
		sets := round%2 == 0
		if sets {
			before, after = slices.Compact(slices.Sorted(slices.Values(before))), slices.Compact(slices.Sorted(slices.Values(after)))
		}
		var built []string
		at := 0
		for _, g := range gaps(before, after) {
			added := after[g.after.from:g.after.to]
			built, at = slices.Concat(built, before[at:g.before.from], added), g.before.to
			if sets && slices.ContainsFunc(added, func(e string) bool { return slices.Contains(before, e) }) {
				t.Fatalf("%v to %v: one of %v is in both sets", before, after, added)
			}
		}
		built = append(built, before[at:]...)
		if !slices.Equal(built, after) {
			t.Fatalf("%v to %v gave %v", before, after, built)
		}
	}
}
