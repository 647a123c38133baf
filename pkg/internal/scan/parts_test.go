package scan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestPartsGiveTheSameIndexAndTheSameErrors(t *testing.T) {
	t.Parallel()
	// Some objects have a resource's indentation at another depth, in another array, or as a member.
	elements := []string{`{"a": [1, "b"]}`, "{\"in\": [\n    {\"x\": null},\n    {}]}", "{\"m\":\n    {}}", "12345", "[\n    {}]"}
	random := rand.New(rand.NewPCG(1, 2))
	list := func() string {
		var items []string
		for range random.IntN(30) {
			items = append(items, elements[random.IntN(len(elements))*random.IntN(2)])
		}
		return "[\n    " + strings.Join(items, ",\n    ") + "\n  ]"
	}
	valid := 0
	for range 3000 {
		text := fmt.Appendf(nil, `{"resources": %s, "other": %s}`, list(), list())
		if random.IntN(2) == 0 {
			const damage = `,]}{[" x`
			text[random.IntN(len(text))] = damage[random.IntN(len(damage))]
		}
		whole, wantErr := parse(text, 1)
		split, err := parse(text, 2+random.IntN(maxParts-1))
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || err == nil && !slices.Equal(split.doc.tokens, whole.doc.tokens) {
			t.Fatalf("in parts, the result differs, with the error %v in place of %v:\n%s", err, wantErr, text)
		}
		if err == nil {
			valid++
		}
	}
	if valid < 1000 {
		t.Errorf("only %d texts were valid", valid)
	}
}
