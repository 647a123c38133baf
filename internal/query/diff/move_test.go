package diff_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/diff"
)

func named(name, attributes string) string {
	return resource("any_server", name, `{"attributes":{`+attributes+`}}`)
}

func sideOf(t *testing.T, resources ...string) diff.Side {
	return diff.All(prepare(t, olderAttributes, stateOf("", resources...)))
}

func describeMoves(all []api.Change) (lines []string) {
	for _, c := range all {
		words := []string{c.Action.Symbol() + c.Title()}
		for _, a := range c.MovedChanges {
			words = append(words, fmt.Sprintf("%s:%s>%s", a.Path, a.Old, a.New))
		}
		lines = append(lines, strings.Join(words, " "))
	}
	return lines
}

func TestMoves(t *testing.T) {
	t.Parallel()
	const from, to = "-any_server.a (moved to any_server.b)", "+any_server.b (moved from any_server.a)"
	const removed, added = "-any_server.a", "+any_server.b"
	for name, c := range map[string]struct{ before, after, want []string }{
		"the same ID":         {[]string{named("a", `"id":"i"`)}, []string{named("b", `"id":"i"`)}, []string{from, to}},
		"with a change":       {[]string{named("a", `"id":"i","size":1`)}, []string{named("b", `"id":"i","size":2`)}, []string{from + " size:1>2", to + " size:1>2"}},
		"another ID":          {[]string{named("a", `"id":"i"`)}, []string{named("b", `"id":"j"`)}, []string{removed, added}},
		"no ID, same values":  {[]string{named("a", `"size":1`)}, []string{named("b", `"size":1`)}, []string{from, to}},
		"no values":           {[]string{named("a", ``)}, []string{named("b", ``)}, []string{removed, added}},
		"a placeholder ID":    {[]string{named("a", `"id":"none","password":"x"`)}, []string{named("b", `"id":"none","password":"y"`)}, []string{removed, added}},
		"the ID of two":       {[]string{named("a", `"id":"i"`)}, []string{named("b", `"id":"i"`), named("c", `"id":"i"`)}, []string{removed, added, "+any_server.c"}},
		"told apart by value": {[]string{named("a", `"id":"i"`)}, []string{named("b", `"id":"i"`), named("c", `"id":"i","size":1`)}, []string{from, to, "+any_server.c"}},
		"a copy that stays":   {[]string{named("a", `"id":"i"`)}, []string{named("a", `"id":"i"`), named("b", `"id":"i"`)}, []string{added}},
		"another type": {
			[]string{named("a", `"id":"i"`)}, []string{resource("any_other", "b", `{"attributes":{"id":"i"}}`)}, []string{removed, "+any_other.b"},
		},
	} {
		if got := describeMoves(changes(t, sideOf(t, c.before...), sideOf(t, c.after...))); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAMoveIsCountedOnceAndKeepsItsTwoLines(t *testing.T) {
	t.Parallel()
	marked := resource("any_server", "b", `{"attributes":{"id":"i","zones":["1234"]},"sensitive_attributes":[[{"type":"get_attr","value":"zones"}]]}`)
	var tally diff.Tally
	for _, c := range changes(t, sideOf(t, named("a", `"id":"i","zones":["1234"]`)), sideOf(t, marked)) {
		tally.Count(c)
		if len(c.Attributes) != 2 || c.Attributes[0].Sensitive || !c.Attributes[1].Sensitive || c.Attributes[1].Old != nil {
			t.Errorf("want the ID, and what either side marks hidden: %+v", c)
		}
	}
	if want := (diff.Tally{Counts: api.Counts{Moved: 1}}); tally != want {
		t.Errorf("got %+v", tally)
	}
}

func TestAMoveIsFoundFromEitherAddressAlone(t *testing.T) {
	t.Parallel()
	before, after := prepare(t, olderAttributes, stateOf("", named("a", `"id":"i"`))), prepare(t, olderAttributes, stateOf("", named("b", `"id":"i"`)))
	for address, want := range map[string]string{"any_server.a": "-any_server.a (moved to any_server.b)", "any_server.b": "+any_server.b (moved from any_server.a)"} {
		if got := describeMoves(changes(t, diff.Within(before, address), diff.Within(after, address))); !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %q", address, got)
		}
	}
}
