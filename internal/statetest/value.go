package statetest

import (
	"fmt"
	"slices"
	"strings"
)

// awkwardStrings differ in how they are escaped, normalised and ordered.
var awkwardStrings = []literal{
	`""`, `"a"`, `"a b"`, `"a!"`, `"a#"`, `"a\"b"`, `"a\\b"`, `"a\nb"`, `"a\tb"`, `"a\/b"`, `"B"`, `"10"`, `"9"`, `"true"`,
	`"<b>&</b>"`, `"\u003cb\u003e"`, `"\u0000\u0007\b\f\u000b\u001f"`, "\"\x7f\"", `"\u007f~"`, `"caf\u00e9"`, `"cafe\u0301"`,
	"\"cafe\u0301\"", `"\u212b"`, `"\u1112\u1161\u11ab"`, `"日本語"`, `"🚀"`, `"\ud83d\ude80"`, `"\ud800"`, `"\udc00\ud800x"`,
	"\"\xff\xe2\x80\"", `"\u2028\u2029"`, `"\u00a0\u00ad\u200b"`, `"\ufffd"`, `"${var.x}"`, `"a longer string, past two words of eight"`,
}

var awkwardNumbers = []literal{
	"0", "-0", "0.0", "1", "1.0", "1.50", "-1", "-1.5", "9", "10", "1e1", "1E+3", "1e-7", "0.0001", "0.00001234", "0.1",
	"0.30000000000000004", "1234567890", "-1234567890", "9999999999.5", "12345678901", "12345678902", "1e10", "1e30", "-2.5e-30",
	"18446744073709551616", "1e200", "3e-200", literal("1" + strings.Repeat("23456789", 25)), literal("0." + strings.Repeat("9", 170)),
}

// keys are distinct after normalisation. Terraform picks at random among keys that are not.
var keys = []string{"", "0", "10", "9", "a", "a b", "a.b", "A", "a\"b", "a\\b", "a\nb", "<k>", "e\u0301", "日本", "${k}", "%{k}", "\u00ad"}

func (g *Generator) someKeys(count int) []string {
	var chosen []string
	for _, n := range g.random.Perm(len(keys))[:count] {
		chosen = append(chosen, keys[n])
	}
	return chosen
}

// place is where a value is being made.
type place struct {
	// path leads here, in the notation of sensitive_attributes, and paths gathers those to mark.
	path  []any
	paths *[]any
	// secret is set at and beneath anything sensitive.
	secret bool
	// bound gives each dynamic part of a collection's elements one type, as cty demands.
	bound map[*shape]*shape
}

func attributeStep(name string) object { return object{{"type", "get_attr"}, {"value", name}} }

func indexStep(key, notation any) object {
	return object{{"type", "index"}, {"value", object{{"value", key}, {"type", notation}}}}
}

func (p place) at(step object) place {
	p.path = append(slices.Clip(p.path), step)
	return p
}

// concrete picks the type that a value of a shape will really have.
func (g *Generator) concrete(s *shape) *shape {
	made := *s
	made.block, made.fields = false, slices.Clone(s.fields)
	switch {
	case s.kind == "dynamic":
		return g.plainType(2, false)
	case s.storedAsDynamic() && !g.oneIn(5):
		made = shape{kind: map[string]string{"list": "tuple", "map": "object"}[s.kind]}
		made.fields = g.fields(3, func() field { return field{shape: s.elem} })
	case s.elem != nil:
		made.elem = g.concrete(s.elem)
	}
	for i, f := range made.fields {
		made.fields[i].shape = g.concrete(f.shape)
	}
	return &made
}

// mayVanish reports whether a value may be null, absent or empty without changing its type.
func (p place) mayVanish(s *shape) bool { return p.bound == nil || !s.hasDynamic() }

func (g *Generator) value(s *shape, p place) any {
	if p.paths != nil && g.oneIn(40) {
		*p.paths, p.secret = append(*p.paths, p.path), true
	}
	if p.mayVanish(s) && g.oneIn(8) {
		return nil
	}
	return g.present(s, p)
}

func (g *Generator) present(s *shape, p place) any {
	switch {
	case s.storedAsDynamic():
		made := p.bound[s]
		if made == nil {
			if made = g.concrete(s); p.bound != nil {
				p.bound[s] = made
			}
		}
		return g.shuffled(object{{"value", g.value(made, p)}, {"type", made.notation()}})
	case s.elem != nil:
		return g.collection(s, p)
	case s.kind == "tuple":
		elements := []any{}
		for i, f := range s.fields {
			elements = append(elements, g.value(f.shape, p.at(indexStep(i, "number"))))
		}
		return elements
	case s.kind == "object":
		var members object
		for _, f := range s.fields {
			if inner := p.at(attributeStep(f.name)); !p.mayVanish(f.shape) || !g.oneIn(8) {
				inner.secret = p.secret || f.sensitive
				members = append(members, member{f.name, g.value(f.shape, inner)})
			}
		}
		slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
		return g.shuffled(members)
	default:
		return g.primitive(s.kind, p.secret)
	}
}

func (g *Generator) shuffled(o object) object {
	if g.oneIn(3) {
		g.random.Shuffle(len(o), func(i, j int) { o[i], o[j] = o[j], o[i] })
	}
	return o
}

func (g *Generator) collection(s *shape, p place) any {
	count := g.random.IntN(5)
	if !p.mayVanish(s) {
		count = max(count, 1)
	}
	if p.bound == nil && s.hasDynamic() {
		p.bound = map[*shape]*shape{}
	}
	element := g.value
	if s.nesting != "" && !s.block {
		// Terraform crashes on a null element of a nested attribute.
		element = g.present
	}
	if s.kind == "map" {
		var entries object
		for _, key := range g.someKeys(count) {
			entries = append(entries, member{key, element(s.elem, p.at(indexStep(key, "string")))})
		}
		return entries
	}
	elements := []any{}
	for i := range count {
		if s.kind == "list" {
			elements = append(elements, element(s.elem, p.at(indexStep(i, "number"))))
			continue
		}
		inner, marked := p, p.paths != nil && g.oneIn(30)
		inner.paths, inner.secret = nil, p.secret || marked
		if elements = append(elements, element(s.elem, inner)); marked {
			*p.paths = append(*p.paths, p.at(indexStep(elements[len(elements)-1], s.elem.notation())).path)
		}
		if g.oneIn(6) {
			elements = append(elements, pick(g, elements...))
		}
	}
	return elements
}

func (g *Generator) primitive(kind string, secret bool) any {
	switch loose := g.oneIn(8); {
	case kind == "string" && g.Traceable:
		return g.traceable(secret)
	case kind == "string" && loose:
		return pick[any](g, true, false, pick(g, awkwardNumbers...))
	case kind == "string":
		return pick(g, awkwardStrings...)
	case kind == "number" && loose:
		return string(pick(g, "+7", "007", ".5", "5.", "3p2", pick(g, awkwardNumbers...)))
	case kind == "number" && g.oneIn(4):
		return literal(fmt.Sprintf("%d.%de%d", g.random.Int64N(1e12)-5e11, g.random.IntN(1000), g.random.IntN(40)-25))
	case kind == "number":
		return pick(g, awkwardNumbers...)
	case loose:
		return pick(g, "true", "false", "1", "0")
	default:
		return g.oneIn(2)
	}
}

func (g *Generator) traceable(secret bool) string {
	text := fmt.Sprintf("text-%06d", len(g.Stored))
	g.Stored = append(g.Stored, text)
	if secret {
		g.Secrets = append(g.Secrets, text)
	} else if g.oneIn(10) {
		text += " has a copy of " + pick(g, g.Stored...)
	}
	return text
}

// Value returns a type with no dynamic part, in cty's notation, and a value that cty can decode with it.
func (g *Generator) Value() (notation, value []byte) {
	s := g.plainType(3, false)
	if g.oneIn(2) {
		s = &shape{kind: "set", elem: s}
	}
	return encode(s.notation()), encode(g.present(s, place{}))
}
