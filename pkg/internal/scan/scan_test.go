package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/statemill/statemill/pkg/internal/refusal"
)

// native rebuilds what encoding/json makes of a value.
func native(v Value) any {
	switch kind := v.Kind(); kind {
	case Null:
		return nil
	case True, False:
		return kind == True
	case Number:
		return json.Number(v.Text())
	case Array:
		elements := []any{}
		for element := range v.Elements() {
			elements = append(elements, native(element))
		}
		return elements
	case Object:
		members := map[string]any{}
		for name, value := range v.Members() {
			members[name.String()] = native(value)
		}
		return members
	default:
		return v.String()
	}
}

func decode(t *testing.T, text []byte) (v any) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatal(err)
	}
	return v
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, -0.5e+3, true, false, null], "a": {}, "": []}`, "\t[\r\n                  \"a string of several words\" ] ",
		`"\"\\\/\b\f\n\r\t\u00e9\ud83d\ude80\ud800\udc00\udc00"`, "\"<&> \x7f \xff \xe2\x80\xa8 padded to a word\"",
		`[1,]`, `{"a" 1}`, `01`, `1.`, `-`, `"\x"`, `"\u12`, "\"a\nb and then some\"", `nul`, `{} {}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		v, err := Parse(text)
		if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Cause == refusal.Limit {
			return
		}
		if valid := json.Valid(text); valid != (err == nil) {
			t.Fatalf("encoding/json says valid is %t; Parse says %v", valid, err)
		}
		if err != nil {
			return
		}
		want := decode(t, text)
		if got := native(v); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
		if got := decode(t, v.AppendCompact(nil)); !reflect.DeepEqual(got, want) {
			t.Fatalf("compacted to %#v, want %#v", got, want)
		}
		for s := range v.Strings() {
			want, _ := json.Marshal(s.String())
			if got := s.AppendCompact(nil); !bytes.Equal(got, want) {
				t.Fatalf("wrote %s, want %s", got, want)
			}
		}
	})
}

func TestStringKindDoesNotDependOnTheOffsetOfAByte(t *testing.T) {
	t.Parallel()
	for c := range 256 {
		for offset := range 17 {
			text := []byte(`"` + strings.Repeat("~", offset) + "?" + strings.Repeat(" ", 9) + `"`)
			text[offset+1] = byte(c)
			if v, _ := Parse(text); (v.Kind() == PlainString) != isPlain(byte(c)) {
				t.Errorf("byte %#x at %d gives kind %d", c, offset, v.Kind())
			}
		}
	}
}

func TestLimitsAreExact(t *testing.T) {
	t.Parallel()
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, c := range []struct{ last, past string }{
		{nested(512), nested(513)},
		{"1e4095", "1e4096"},
		{"1e-4095", "1e-4096"},
		{"0e99999999999999999999", "1e99999999999999999999"},
		{strings.Repeat("7", 4096), strings.Repeat("7", 4097)},
	} {
		if _, err := Parse([]byte(c.last)); err != nil {
			t.Errorf("%.20s: %v", c.last, err)
		}
		_, err := Parse([]byte(c.past))
		if refused, ok := errors.AsType[*refusal.Error](err); !ok || refused.Cause != refusal.Limit {
			t.Errorf("%.20s: got %v, want a limit", c.past, err)
		}
	}
}

func FuzzDecimal(f *testing.F) {
	for _, seed := range []string{"0", "-0.0", "+007.50", ".5", "5.", "1e3", "12.5E-9", "100e-2", "e1", ".", "1e", "1e+", "0x1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, ok := ParseDecimal([]byte(text))
		if !ok || n.TooLong() || len(n.Digits) == 0 || len(n.Digits) > 140 {
			return
		}
		want, _, err := big.ParseFloat(text, 10, 512, big.ToNearestEven)
		if got := string(n.Append(nil)); err != nil || got != want.Text('f', -1) {
			t.Fatalf("%s is written %s, want %v (%v)", text, got, want, err)
		}
	})
}
