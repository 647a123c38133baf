package diff_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/diff"
)

func TestJSONThatDiffersOnlyInFormatting(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		before, after string
		same          bool
	}{
		{`{"a":1,"b":{"c":[1,2],"d":"<"}}`, " {\n  \"b\": {\"d\": \"\\u003c\", \"c\": [1, 2]},\n  \"a\": 1\n}\n", true},
		{`[1,2]`, `[2,1]`, false},
		{`{"a":9007199254740993}`, `{"a":9007199254740992}`, false},
		{`{"a":1,"a":2}`, `{"a":2}`, false},
		{`{"a":"x y"}`, `{"a":"x  y"}`, false},
		{`{"a":1} x`, `{"a": 1} y`, false},
		{`1`, ` 1`, false},
	} {
		side := func(text string) diff.Side { return sideOf(t, named("a", `"id":`+strconv.Quote(text))) }
		got := changes(t, side(c.before), side(c.after))
		if a := got[0].Attributes[0]; a.FormattingOnly != c.same || a.Old == nil || a.New == nil {
			t.Errorf("%s to %s: got %+v", c.before, c.after, a)
		}
	}
}

func TestLongValuesShowThePartsThatDiffer(t *testing.T) {
	t.Parallel()
	var list strings.Builder
	for n := range 500 {
		fmt.Fprintf(&list, "%05d,", n)
	}
	x := func(n int) string { return strings.Repeat("x", n) }
	for _, c := range []struct{ text, want string }{
		{"short %s", "short %s"},
		{x(3000) + "%s", "…(2960 unchanged bytes)…" + x(40) + "%s"},
		{"%s" + x(3000), "%s" + x(40) + "…(2960 unchanged bytes)…"},
		{x(100_000) + "%s" + x(100), "…(99960 unchanged bytes)…" + x(40) + "%s" + x(40) + "…(60 unchanged bytes)…"},
		{strings.Repeat("語", 1000) + "%s", "…(2958 unchanged bytes)…" + strings.Repeat("語", 14) + "%s"},
		{"%[1]s," + list.String() + "%[1]s", "%[1]s," + list.String()[:39] + "…(2921 unchanged bytes)…" + list.String()[2960:] + "%[1]s"},
	} {
		// The two characters share their first byte.
		a := api.Attribute{Action: api.Changed}
		a.Old, _ = json.Marshal(fmt.Sprintf(c.text, "é"))
		a.New, _ = json.Marshal(fmt.Sprintf(c.text, "è"))
		if before, after := diff.Values(a); before != strconv.Quote(fmt.Sprintf(c.want, "é")) || after != strconv.Quote(fmt.Sprintf(c.want, "è")) {
			t.Errorf("got %.300s and %.300s, want %s", before, after, c.want)
		}
	}
}
