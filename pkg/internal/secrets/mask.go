package secrets

import (
	"bytes"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/statemill/statemill/pkg/internal/scan"
)

// Masked is the string that takes the place of each hidden field of a document.
const Masked = "(sensitive value)"

// The limits on masking. docs/reference/limits.md states them.
const (
	maxMasked    = 1 << 20
	maxMaskDepth = 32
)

// Mask returns a JSON document that Check hides, with Masked in place of each field that is or holds a secret.
// It returns nil if all of text must stay hidden.
//
// It hides the smallest parts that Check objects to, and then asks again about each
// larger part, up to the whole. So a rule that depends on a field's surroundings holds here too.
func (s *Searcher) Mask(text []byte) []byte {
	trimmed := bytes.TrimLeft(text, " \t\r\n")
	if len(trimmed) == 0 || len(text) > maxMasked || trimmed[0] != '{' && trimmed[0] != '[' {
		return nil
	}
	// All of a marked document is secret, and masking one field of a copy would keep it from being recognised.
	if slices.ContainsFunc(s.Known, func(set *Set) bool { return set.Documents().In(text) }) {
		return nil
	}
	parts := Searcher{Parts: s.Parts}
	root, err := scan.Parse(trimmed)
	if err != nil || parts.HasCopy(text) {
		return nil
	}
	masked := s.mask(root, 0)
	if masked.text == nil || bytes.Equal(masked.shown, masked.text) {
		return nil
	}
	return masked.shown
}

// maskedValue is a value's JSON in two forms. For a hidden field, shown has Masked, and text has what no rule takes
// for a secret. The zero value is hidden as a whole.
type maskedValue struct{ text, shown []byte }

func (m *maskedValue) write(punctuation ...byte) {
	m.text, m.shown = append(m.text, punctuation...), append(m.shown, punctuation...)
}

func (m *maskedValue) add(part maskedValue) {
	if part.text == nil {
		part = maskedValue{[]byte(`"***"`), []byte(`"` + Masked + `"`)}
	}
	m.text, m.shown = append(m.text, part.text...), append(m.shown, part.shown...)
}

func (m *maskedValue) hidesAny() bool { return m.text == nil || !bytes.Equal(m.text, m.shown) }

func (s *Searcher) allows(text []byte) bool { return s.Check(norm.NFC.Bytes(text)) == None }

func (s *Searcher) mask(v scan.Value, depth int) (m maskedValue) {
	text := v.AppendCompact(nil)
	switch {
	case s.allows(text) && s.allows(v.Bytes()):
		return maskedValue{text, text}
	case depth == maxMaskDepth:
	case v.Kind() == scan.Array:
		m = s.maskElements(v, depth)
	case v.Kind() == scan.Object:
		m = s.maskMembers(v, depth)
	}
	if !s.allows(m.text) {
		return maskedValue{}
	}
	return m
}

func (s *Searcher) maskElements(array scan.Value, depth int) (m maskedValue) {
	m.write('[')
	var command Command
	for element := range array.Elements() {
		argument := element.Bytes()
		if element.Kind() == scan.Number {
			argument = element.Text()
		}
		// The real arguments are read, because a flag that is hidden no longer shows that a secret follows.
		var part maskedValue
		if _, hides := command.Next(argument); !hides {
			part = s.mask(element, depth+1)
		}
		if len(m.text) > 1 {
			m.write(',')
		}
		m.add(part)
	}
	m.write(']')
	return m
}

func (s *Searcher) maskMembers(object scan.Value, depth int) maskedValue {
	var names []scan.Value
	var parts []maskedValue
	for name, member := range object.Members() {
		part := s.mask(member, depth+1)
		// A pair's name that is hidden no longer shows that its value is a secret.
		if part.text == nil && (RoleInPair(name.Bytes()) == PairName || IsAuthorization(member.Bytes())) {
			return maskedValue{}
		}
		if part.hidesAny() && (Classify(name.Bytes()) != OrdinaryName || IsAuthorization(name.Bytes())) && member.Kind() != scan.Object ||
			!s.allows(joinMembers([]scan.Value{name}, []maskedValue{part}).text) {
			part = maskedValue{}
		}
		names, parts = append(names, name), append(parts, part)
	}
	if m := joinMembers(names, parts); s.allows(m.text) {
		return m
	}
	for n, name := range names {
		if RoleInPair(name.Bytes()) == PairValue {
			parts[n] = maskedValue{}
		}
	}
	return joinMembers(names, parts)
}

func joinMembers(names []scan.Value, parts []maskedValue) (m maskedValue) {
	m.write('{')
	for n, name := range names {
		if n > 0 {
			m.write(',')
		}
		m.write(append(name.AppendCompact(nil), ':')...)
		m.add(parts[n])
	}
	m.write('}')
	return m
}

// Documents returns the secrets that could cover several fields of a JSON document, or nil if there are none.
func (s *Set) Documents() *Set {
	if s == nil {
		return nil
	}
	s.documentsOnce.Do(func() {
		var c Collector
		for _, secret := range s.sorted {
			if spansFields(secret) {
				c.Add(secret)
			}
		}
		if c.doubts != nil {
			s.documents = c.Set()
		}
	})
	return s.documents
}

func spansFields(secret []byte) bool {
	return bytes.Contains(secret, []byte(`":`)) || bytes.Contains(secret, []byte(`" :`)) || bytes.Contains(secret, []byte(`",`)) ||
		secret[0] == '[' && secret[len(secret)-1] == ']'
}
