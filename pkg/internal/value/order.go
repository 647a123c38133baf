package value

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

// sorter is the memory for sorting one collection. Nested collections are sorted first, so a Tree needs only one.
type sorter struct {
	items []item
	keys  []byte
	moved []node
}

// item is an element with its sort key, which is made once. cty makes it again for every comparison.
type item struct {
	key []byte
	// prefix is the eight bytes of the key after the part that all items share. It decides most comparisons.
	prefix uint64
	at     int
	kind   schema.Kind
}

func compareItems(a, b item) int {
	switch {
	case a.kind != b.kind:
		// Null is the lowest kind, and comes last.
		return cmp.Compare(b.kind, a.kind)
	case a.kind == schema.Number:
		return compareNumbers(a.key, b.key)
	default:
		return bytes.Compare(a.key, b.key)
	}
}

func (s *sorter) start(count int) { s.items, s.keys = reserve(s.items[:0], count), s.keys[:0] }

// sort puts the items in order, and reports whether they were not already in order and distinct.
func (s *sorter) sort() bool {
	for i := 1; i < len(s.items); i++ {
		if compareItems(s.items[i-1], s.items[i]) >= 0 {
			s.setPrefixes()
			slices.SortFunc(s.items, func(a, b item) int {
				if a.prefix != b.prefix {
					return cmp.Compare(a.prefix, b.prefix)
				}
				return cmp.Or(compareItems(a, b), a.at-b.at)
			})
			return true
		}
	}
	return false
}

// setPrefixes leaves every prefix zero unless every item sorts by its bytes.
func (s *sorter) setPrefixes() {
	shared := s.items[0].key
	for _, it := range s.items {
		if it.kind != s.items[0].kind || it.kind == schema.Number {
			return
		}
		if !bytes.HasPrefix(it.key, shared) {
			n := 0
			for n < len(it.key) && it.key[n] == shared[n] {
				n++
			}
			shared = shared[:n]
		}
	}
	for i := range s.items {
		var prefix [8]byte
		copy(prefix[:], s.items[i].key[len(shared):])
		s.items[i].prefix = binary.BigEndian.Uint64(prefix[:])
	}
}

// sortMap orders a map by key. If a key is repeated, its last entry wins.
func (t *Tree) sortMap(n *node) {
	s, entries := &t.sorter, t.children(n)
	s.start(len(entries) / 2)
	for i := 0; i < len(entries); i += 2 {
		s.items = append(s.items, item{key: entries[i].contents(&s.keys), at: i})
	}
	if !s.sort() {
		return
	}
	s.moved = reserve(s.moved[:0], len(entries))
	for i, it := range s.items {
		if i+1 == len(s.items) || !bytes.Equal(it.key, s.items[i+1].key) {
			s.moved = append(s.moved, entries[it.at], entries[it.at+1])
		}
	}
	n.count = copy(entries, s.moved)
}

// sortSet orders a set as cty does, and removes repeats. Primitives sort by value, and containers by
// the text that cty hashes.
func (t *Tree) sortSet(n *node) {
	s, elements := &t.sorter, t.children(n)
	s.start(len(elements))
	for i := range elements {
		e := &elements[i]
		it := item{key: e.text, at: i, kind: e.kind}
		if start := len(s.keys); e.kind == schema.String {
			it.key = e.contents(&s.keys)
		} else if e.isContainer() {
			s.keys = t.appendHash(reserve(s.keys, 256), e)
			it.key = s.keys[start:]
		}
		s.items = append(s.items, it)
	}
	if !s.sort() {
		return
	}
	s.moved = reserve(s.moved[:0], len(elements))
	for rest := s.items; len(rest) > 0; {
		ties := 1
		for ties < len(rest) && compareItems(rest[0], rest[ties]) == 0 {
			ties++
		}
		s.moved = t.appendDistinct(s.moved, elements, rest[:ties])
		rest = rest[ties:]
	}
	n.count = copy(elements, s.moved)
}

// appendDistinct keeps the first of each value among elements that sort alike. They can differ in
// a number's eleventh digit, which the hash leaves out.
func (t *Tree) appendDistinct(out, elements []node, ties []item) []node {
	if first := &elements[ties[0].at]; len(ties) == 1 || !first.isContainer() {
		return append(out, *first)
	}
	seen := map[string]bool{}
	for _, it := range ties {
		t.scratch = t.appendIdentity(t.scratch[:0], &elements[it.at])
		if !seen[string(t.scratch)] {
			seen[string(t.scratch)] = true
			out = append(out, elements[it.at])
		}
	}
	return out
}

func (n *node) isContainer() bool { return n.kind >= schema.List && n.kind <= schema.Object }

// appendHash writes the text that cty hashes for a value.
func (t *Tree) appendHash(out []byte, n *node) []byte {
	brackets, separators := "<>", ";;"
	switch n.kind {
	case null:
		return append(out, '~')
	case stored:
		return append(out, n.text...)
	case schema.Bool:
		return append(out, n.text[0]-'a'+'A')
	case schema.Number:
		return appendNumberHash(out, n.text)
	case schema.String:
		if n.form == scan.OtherString {
			return strconv.AppendQuote(out, string(t.unquote(n)))
		}
		return append(append(append(out, '"'), n.text...), '"')
	case schema.List, schema.Set:
		brackets = "[]"
	case schema.Map:
		brackets, separators = "{}", ":;"
	default:
	}
	out = append(out, brackets[0])
	children := t.children(n)
	for i := range children {
		out = append(t.appendHash(out, &children[i]), separators[i%2])
	}
	return append(out, brackets[1])
}

// appendIdentity writes a text that two values share only if they are equal.
func (t *Tree) appendIdentity(out []byte, n *node) []byte {
	out = append(out, byte(n.kind))
	if !n.isContainer() {
		return t.appendValue(out, n)
	}
	children := t.children(n)
	parts := make([][]byte, len(children))
	for i := range children {
		if n.kind == schema.Object {
			parts[i] = []byte(n.typ.Fields[i].Label)
		}
		parts[i] = t.appendIdentity(parts[i], &children[i])
	}
	if n.kind == schema.Set {
		slices.SortFunc(parts, bytes.Compare)
	}
	return append(append(out, bytes.Join(parts, []byte(","))...), ')')
}
