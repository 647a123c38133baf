// Package statetest generates provider schemas, and states that Terraform accepts under them. The
// same seed gives the same bytes. It shares no code with the renderer that it is used to test.
package statetest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
)

// Address is the generated provider's address.
const Address = "example.com/test/any"

// Generator makes schemas and states from one stream of random numbers.
type Generator struct {
	// Traceable makes every string unique and easy to search for, and copies some into others.
	Traceable bool
	// Stored lists the traceable strings that were put in attributes and outputs. Secrets lists
	// those of them that the schema or the state calls sensitive.
	Stored, Secrets []string

	random *rand.Rand
}

// New returns a generator.
func New(seed uint64) *Generator { return &Generator{random: rand.New(rand.NewPCG(seed, 0))} }

func (g *Generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

func pick[T any](g *Generator, from ...T) T { return from[g.random.IntN(len(from))] }

// shape is a type, with how a schema declares it.
type shape struct {
	// kind is a name in cty's notation.
	kind   string
	elem   *shape
	fields []field
	// nesting is the nesting mode of a block or a nested attribute, and empty for a plain type.
	nesting string
	block   bool
}

type field struct {
	name      string
	shape     *shape
	sensitive bool
}

func (s *shape) hasDynamic() bool {
	return s.kind == "dynamic" || s.elem != nil && s.elem.hasDynamic() ||
		slices.ContainsFunc(s.fields, func(f field) bool { return f.shape.hasDynamic() })
}

// storedAsDynamic reports whether a state wraps the value with its type.
func (s *shape) storedAsDynamic() bool {
	return s.kind == "dynamic" || s.block && s.elem != nil && s.elem.hasDynamic()
}

// names are few, so that unrelated schemas often share one.
var names = []string{"a", "a_b", "b", "id", "name", "port", "rule", "tags", "type", "value", "x1", "zone"}

func (g *Generator) fields(most int, of func() field) []field {
	var fields []field
	for _, n := range g.random.Perm(len(names))[:g.random.IntN(most+1)] {
		f := of()
		f.name = names[n]
		fields = append(fields, f)
	}
	return fields
}

func (g *Generator) plainType(depth int, dynamic bool) *shape {
	if dynamic && g.oneIn(10) {
		return &shape{kind: "dynamic"}
	}
	if depth <= 0 || g.oneIn(2) {
		return &shape{kind: pick(g, "string", "string", "number", "bool")}
	}
	s := &shape{kind: pick(g, "list", "set", "set", "map", "object", "tuple")}
	if s.kind == "object" || s.kind == "tuple" {
		s.fields = g.fields(3, func() field { return field{shape: g.plainType(depth-1, dynamic)} })
	} else {
		s.elem = g.plainType(depth-1, dynamic && s.kind != "set")
	}
	return s
}

// body makes the object of a block or, if block is false, of a nested attribute.
func (g *Generator) body(most, depth int, block, dynamic bool) *shape {
	return &shape{kind: "object", fields: g.fields(most, func() field {
		if depth <= 0 || !g.oneIn(3) {
			return field{shape: g.plainType(2, dynamic), sensitive: g.oneIn(6)}
		}
		asBlock, nesting := block && !g.oneIn(3), pick(g, "single", "list", "set", "map")
		// Terraform refuses a schema with a dynamic type in a set.
		s := g.body(4, depth-1, asBlock, dynamic && nesting != "set")
		if nesting != "single" {
			s = &shape{kind: nesting, elem: s}
		} else if asBlock && g.oneIn(3) {
			nesting = "group"
		}
		s.nesting, s.block = nesting, asBlock
		return field{shape: s, sensitive: !asBlock && g.oneIn(8)}
	})}
}

func (s *shape) notation() any {
	switch s.kind {
	case "list", "set", "map":
		return []any{s.kind, s.elem.notation()}
	case "tuple":
		elements := []any{}
		for _, f := range s.fields {
			elements = append(elements, f.shape.notation())
		}
		return []any{s.kind, elements}
	case "object":
		var attributes object
		for _, f := range s.fields {
			attributes = append(attributes, member{f.name, f.shape.notation()})
		}
		return []any{s.kind, attributes}
	default:
		return s.kind
	}
}

// declaration writes a block's or a nested attribute's contents as a dump does.
func (s *shape) declaration() object {
	if s.elem != nil {
		s = s.elem
	}
	var attributes, blocks object
	for _, f := range s.fields {
		mode := member{"nesting_mode", f.shape.nesting}
		if f.shape.block {
			blocks = append(blocks, member{f.name, object{mode, {"block", f.shape.declaration()}}})
			continue
		}
		declared := member{"type", f.shape.notation()}
		if f.shape.nesting != "" {
			declared = member{"nested_type", object{mode, f.shape.declaration()[0]}}
		}
		attributes = append(attributes, member{f.name, object{declared, {"optional", true}, {"sensitive", f.sensitive}}})
	}
	return object{{"attributes", attributes}, {"block_types", blocks}}
}

// Provider is a generated provider's schemas.
type Provider struct{ types []resourceType }

type resourceType struct {
	name                     string
	data                     bool
	version, identityVersion int
	body, identity           *shape
}

// Provider makes a provider with some resource and data source types, named any_t0 and so on.
func (g *Generator) Provider(types int) *Provider {
	p := &Provider{}
	for n := range types {
		t := resourceType{name: fmt.Sprintf("any_t%d", n), data: g.oneIn(6), body: g.body(8, 3, true, !g.oneIn(3))}
		if !t.data {
			t.version, t.identityVersion = g.random.IntN(3), g.random.IntN(2)
		}
		if !t.data && g.oneIn(3) {
			t.identity = &shape{kind: "object", fields: append(g.fields(2, func() field { return field{shape: g.plainType(0, false)} }),
				field{name: "zones", shape: &shape{kind: "list", elem: &shape{kind: "string"}}})}
		}
		p.types = append(p.types, t)
	}
	return p
}

// Dump returns what `terraform providers schema -json` would print for the provider.
func (p *Provider) Dump() []byte {
	var resources, sources, identities object
	for _, t := range p.types {
		schema := member{t.name, object{{"version", t.version}, {"block", t.body.declaration()}}}
		if t.data {
			sources = append(sources, schema)
		} else {
			resources = append(resources, schema)
		}
		if t.identity != nil {
			identities = append(identities, member{t.name, object{{"version", t.identityVersion}, t.identity.declaration()[0]}})
		}
	}
	return encode(object{{"format_version", "1.0"}, {"provider_schemas", object{{Address, object{
		{"resource_schemas", resources}, {"data_source_schemas", sources}, {"resource_identity_schemas", identities},
	}}}}})
}

// object is a JSON object that keeps its members' order.
type object []member

type member struct {
	name  string
	value any
}

// literal is JSON text that is written as it stands.
type literal string

func encode(v any) []byte { return append(appendJSON(nil, v), '\n') }

func appendJSON(out []byte, v any) []byte {
	switch v := v.(type) {
	case literal:
		return append(out, v...)
	case object:
		out = append(out, '{')
		for i, m := range v {
			out = appendJSON(append(appendJSON(append(out, ","[:min(i, 1)]...), m.name), ':'), m.value)
		}
		return append(out, '}')
	case []any:
		out = append(out, '[')
		for i, element := range v {
			out = appendJSON(append(out, ","[:min(i, 1)]...), element)
		}
		return append(out, ']')
	default:
		text, err := json.Marshal(v)
		if err != nil {
			panic(err)
		}
		return append(out, text...)
	}
}
