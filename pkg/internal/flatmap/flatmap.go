// Package flatmap turns the flat attributes of Terraform 0.11 and earlier into JSON, using a schema.
//
// In a flat map every value is a string, under a dotted key. A list or set has its length under
// "name.#", and a map under "name.%". The elements of a set are keyed by a hash.
package flatmap

import (
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

// Entry is one flat attribute.
type Entry struct{ Key, Value string }

// Map is an instance's flat attributes.
type Map struct {
	entries []Entry
	// beforeFormat3 is set before state format 3, when "#" also counted maps.
	beforeFormat3 bool
}

// New returns the map of entries, and keeps the slice. If a key is repeated, its last entry wins.
func New(entries []Entry, format int) *Map {
	slices.Reverse(entries)
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.Key == b.Key })
	return &Map{entries: entries, beforeFormat3: format < 3}
}

// Expand writes the map as a JSON object of an object type, with its primitives still strings.
// An entry that the type has no place for becomes a member under its flat key, so none is lost.
// gaps counts the list elements that have no entry. If it exceeds maxGaps, the text is incomplete.
func (m *Map) Expand(t *schema.Type, maxGaps int) (text []byte, gaps int) {
	x := expansion{Map: m, used: make([]bool, len(m.entries)), gapsLeft: maxGaps, out: []byte{'{'}}
	x.fields("", t)
	for i, entry := range m.entries {
		if !x.used[i] && !x.isAmbiguousZero(entry) {
			x.label(entry.Key)
			x.out = scan.AppendQuoted(x.out, entry.Value)
		}
	}
	return append(x.out, '}'), maxGaps - x.gapsLeft
}

type expansion struct {
	*Map
	used     []bool
	gapsLeft int
	out      []byte
}

// isAmbiguousZero reports whether an entry is a count of zero from before format 3. It could
// mean an empty list or an empty map, and Terraform reads it as neither.
func (x *expansion) isAmbiguousZero(entry Entry) bool {
	return x.beforeFormat3 && entry.Value == "0" && strings.HasSuffix(entry.Key, ".#")
}

func (x *expansion) search(key string) int {
	return sort.Search(len(x.entries), func(i int) bool { return x.entries[i].Key >= key })
}

func (x *expansion) find(key string) (at int, found bool) {
	at = x.search(key)
	return at, at < len(x.entries) && x.entries[at].Key == key && !x.isAmbiguousZero(x.entries[at])
}

// rangeUnder returns the range of entries whose keys start with key and a dot.
func (x *expansion) rangeUnder(key string) (from, to int) {
	return x.search(key + "."), x.search(key + "/") // A slash is the byte after a dot.
}

func (x *expansion) comma() {
	if last := x.out[len(x.out)-1]; last != '{' && last != '[' {
		x.out = append(x.out, ',')
	}
}

func (x *expansion) label(name string) {
	x.comma()
	x.out = append(scan.AppendQuoted(x.out, name), ':')
}

func (x *expansion) fields(prefix string, t *schema.Type) {
	for _, f := range t.Fields {
		start := len(x.out)
		x.label(f.Name)
		if !x.value(prefix+f.Name, f.Type) {
			x.out = x.out[:start]
		}
	}
}

// value writes the value under a key, or reports that there is none.
func (x *expansion) value(key string, t *schema.Type) bool {
	// A string is written even if the type is not a primitive. Decoding then reports the mismatch.
	if at, found := x.find(key); found {
		x.used[at] = true
		x.out = scan.AppendQuoted(x.out, x.entries[at].Value)
		return true
	}
	switch t.Kind {
	case schema.Object:
		// An object has no count, so it is never null. Some providers wrote a count anyway.
		if at, found := x.find(key + ".%"); found {
			x.used[at] = true
		}
		x.out = append(x.out, '{')
		x.fields(key+".", t)
		x.out = append(x.out, '}')
		return true
	case schema.List, schema.Tuple:
		return x.sequence(key, t)
	case schema.Set:
		return x.set(key, t.Elem)
	case schema.Map:
		return x.mapping(key, t.Elem)
	default:
		return false
	}
}

func (x *expansion) element(key string, t *schema.Type) {
	x.comma()
	if !x.value(key, t) {
		x.out = append(x.out, "null"...)
	}
}

func (x *expansion) sequence(key string, t *schema.Type) bool {
	at, found := x.find(key + ".#")
	if !found {
		return false
	}
	count, err := strconv.Atoi(x.entries[at].Value)
	if err != nil || count < 0 || t.Kind == schema.Tuple && count != len(t.Fields) {
		return false
	}
	from, to := x.rangeUnder(key)
	x.gapsLeft = max(x.gapsLeft-max(count-(to-from-1), 0), -1)
	if x.gapsLeft < 0 {
		return false
	}
	x.used[at] = true
	x.out = append(x.out, '[')
	for i := range count {
		elem := t.Elem
		if t.Kind == schema.Tuple {
			elem = t.Fields[i].Type
		}
		x.element(key+"."+strconv.Itoa(i), elem)
	}
	x.out = append(x.out, ']')
	return true
}

func (x *expansion) set(key string, elem *schema.Type) bool {
	count, found := x.find(key + ".#")
	if !found {
		return false
	}
	x.used[count] = true
	x.out = append(x.out, '[')
	seen := map[string]bool{"#": true}
	from, to := x.rangeUnder(key)
	for _, entry := range x.entries[from:to] {
		if hash, _, _ := strings.Cut(entry.Key[len(key)+1:], "."); !seen[hash] {
			seen[hash] = true
			x.element(key+"."+hash, elem)
		}
	}
	// A set whose only element is empty is stored as just its count.
	if len(seen) == 1 && x.entries[count].Value == "1" {
		x.out = append(x.out, emptyElement(elem)...)
	}
	x.out = append(x.out, ']')
	return true
}

func emptyElement(t *schema.Type) string {
	switch t.Kind {
	case schema.Object, schema.Map:
		return "{}"
	case schema.List, schema.Set:
		return "[]"
	default:
		return "null"
	}
}

func (x *expansion) mapping(key string, elem *schema.Type) bool {
	count, found := x.find(key + ".%")
	if !found && x.beforeFormat3 {
		count, found = x.find(key + ".#")
	}
	if !found {
		return false
	}
	x.used[count] = true
	x.out = append(x.out, '{')
	// A map's keys may have dots in them, so only primitives can be told apart from their keys.
	for at, to := x.rangeUnder(key); at < to && elem.Kind.Primitive(); at++ {
		if entry := x.entries[at]; at != count && !x.isAmbiguousZero(entry) {
			x.used[at] = true
			x.label(entry.Key[len(key)+1:])
			x.out = scan.AppendQuoted(x.out, entry.Value)
		}
	}
	x.out = append(x.out, '}')
	return true
}
