package flatmap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

const notation = `["object", {
	"a": "string", "d": "dynamic", "l": ["list", "number"], "m": ["map", "string"], "n": ["map", ["list", "bool"]],
	"s": ["set", ["object", {"a": "string", "o": ["object", {"a": "bool"}], "s": ["set", "string"]}]], "t": ["tuple", ["string"]]
}]`

func testType(tb testing.TB) *schema.Type {
	tb.Helper()
	v, _ := scan.Parse([]byte(notation))
	t, err := schema.ParseType(v)
	if err != nil {
		tb.Fatal(err)
	}
	return t
}

// entries reads "key=value key=value".
func entries(text string) []Entry {
	var all []Entry
	for pair := range strings.FieldsSeq(strings.ToValidUTF8(text, "?")) {
		key, value, _ := strings.Cut(pair, "=")
		all = append(all, Entry{key, value})
	}
	return all
}

var cases = []struct {
	format     int
	flat, want string
}{
	{3, "a=x l.#=3 l.1=5 t.#=1 t.0=y", `{"a":"x","l":[null,"5",null],"t":["y"]}`},
	{3, "m.%=2 m.a.b=x m.#=y", `{"m":{"#":"y","a.b":"x"}}`},
	{3, "s.#=2 s.1.a=x s.1.o.%=1 s.1.s.#=1 s.1-2.o.a=1", `{"s":[{"o":{"a":"1"}},{"a":"x","o":{},"s":[null]}]}`},
	{3, "gone=x l.#=1 l.0=1 l.1=2 m.k=uncounted", `{"l":["1"],"gone":"x","l.1":"2","m.k":"uncounted"}`},
	{3, "l.#=many t.#=2 n.%=1 n.k.#=0", `{"n":{},"l.#":"many","n.k.#":"0","t.#":"2"}`},
	{3, "d=x l=", `{"d":"x","l":""}`},
	{3, "m.#=1 m.k=x l.#=0", `{"l":[],"m.#":"1","m.k":"x"}`},
	{2, "m.#=1 m.1=x l.#=0 gone.#=0", `{"m":{"1":"x"}}`},
}

func TestExpand(t *testing.T) {
	t.Parallel()
	for _, c := range cases {
		if got, gaps := New(entries(c.flat), c.format).Expand(testType(t), 10); gaps > 10 || string(got) != c.want {
			t.Errorf("format %d, %s:\n got %s\nwant %s", c.format, c.flat, got, c.want)
		}
	}
	if _, gaps := New(entries("l.#=9223372036854775807"), 3).Expand(testType(t), 10); gaps <= 10 {
		t.Error("an endless count was accepted")
	}
}

// FuzzFlatmap gives every entry but the counts a value of its own, and looks for each in the result.
func FuzzFlatmap(f *testing.F) {
	for _, c := range cases {
		f.Add(c.flat, c.format)
	}
	typ := testType(f)
	f.Fuzz(func(t *testing.T, flat string, format int) {
		given, want := entries(flat), map[string]string{}
		for i, entry := range given {
			if !strings.HasSuffix(entry.Key, ".#") && !strings.HasSuffix(entry.Key, ".%") {
				given[i].Value = fmt.Sprint("value ", i)
				want[entry.Key] = given[i].Value
			}
		}
		text, gaps := New(given, format).Expand(typ, 1000)
		if gaps > 1000 {
			return
		}
		v, err := scan.Parse(text)
		if err != nil {
			t.Fatalf("%v: %s", err, text)
		}
		times := map[string]int{}
		for s := range v.Strings() {
			times[s.String()]++
		}
		for key, value := range want {
			if times[value] != 1 {
				t.Fatalf("%s is written %d times in %s", key, times[value], text)
			}
		}
	})
}
