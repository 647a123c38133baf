package statetest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

var modules = []string{
	"", "", "", "module.app", "module.app[2]", "module.app[10]", "module.app.module.db", "module.app-b", "module.App",
	`module.net["a b"].module.deep[0].module.er`, `module.net["é\n$${k}"]`, `module.net["\u0041"]`,
}

// State makes a format 4 state with instances of each of a provider's types, and some outputs.
func (g *Generator) State(p *Provider) []byte {
	var outputs object
	for n := range 1 + len(p.types)/4 {
		s, sensitive := g.plainType(3, true), g.oneIn(4)
		outputs = append(outputs, member{fmt.Sprintf("%s_%d", pick(g, names...), n), object{
			{"value", g.value(s, place{secret: sensitive})}, {"type", s.notation()}, {"sensitive", sensitive},
		}})
	}
	var resources []any
	for _, n := range g.random.Perm(len(p.types)) {
		resources = append(resources, g.resource(p.types[n]))
	}
	return encode(object{
		{"version", 4}, {"terraform_version", "1.15.5"}, {"serial", 1}, {"lineage", "generated"},
		{"outputs", outputs}, {"resources", resources},
	})
}

func (g *Generator) resource(t resourceType) object {
	indexes := []any{nil}
	switch g.random.IntN(3) {
	case 0:
		indexes = []any{10, 0, 2}
	case 1:
		indexes = nil
		for _, key := range g.someKeys(3) {
			indexes = append(indexes, key)
		}
	}
	var instances []any
	for _, index := range indexes {
		instances = append(instances, append(g.instance(t), member{"index_key", index}))
		if !t.data && g.oneIn(8) {
			deposed := fmt.Sprintf("%08x", g.random.Uint32())
			instances = append(instances, append(g.instance(t), member{"index_key", index}, member{"deposed", deposed}))
		}
	}
	mode := "managed"
	if t.data {
		mode = "data"
	}
	return object{
		{"module", pick(g, modules...)}, {"mode", mode}, {"type", t.name}, {"name", pick(g, names...)},
		{"provider", fmt.Sprintf("provider[%q]%s", Address, pick(g, "", ".alias"))}, {"instances", instances},
	}
}

func (g *Generator) instance(t resourceType) object {
	o := object{{"schema_version", t.version}}
	if paths := []any{}; t.body.fitsFlat() && g.oneIn(4) {
		var flat object
		for _, f := range t.body.fields {
			g.flatten(&flat, f.name, f.shape, f.sensitive)
		}
		o = append(o, member{"attributes_flat", flat})
	} else {
		attributes := g.present(t.body, place{paths: &paths})
		if g.oneIn(10) {
			paths = append(paths, []any{attributeStep("absent"), indexStep(7, "number")})
		}
		o = append(o, member{"attributes", attributes}, member{"sensitive_attributes", paths})
	}
	if t.identity != nil && !g.oneIn(4) {
		o = append(o, member{"identity_schema_version", t.identityVersion}, member{"identity", g.present(t.identity, place{})})
	}
	if g.oneIn(8) {
		o = append(o, member{"status", "tainted"})
	}
	var dependencies []any
	for range g.random.IntN(3) {
		dependencies = append(dependencies, strings.TrimPrefix(pick(g, modules...)+pick(g, ".any_x.", ".data.any_x.")+pick(g, names...), "."))
	}
	return g.shuffled(append(o, member{"dependencies", dependencies}))
}

// fitsFlat reports whether Terraform can read a value of the shape from flat attributes.
func (s *shape) fitsFlat() bool {
	if s.kind == "map" {
		return slices.Contains([]string{"string", "number", "bool"}, s.elem.kind)
	}
	if s.kind == "set" && s.elem.elem != nil {
		return false // Terraform can crash on an empty collection in a flat set.
	}
	return s.kind != "dynamic" && (s.elem == nil || s.elem.fitsFlat()) &&
		!slices.ContainsFunc(s.fields, func(f field) bool { return !f.shape.fitsFlat() })
}

func (g *Generator) flatten(flat *object, key string, s *shape, secret bool) {
	add := func(key string, value any) { *flat = append(*flat, member{key, value}) }
	count := g.random.IntN(4)
	switch {
	case g.oneIn(6):
	case s.kind == "object":
		for _, f := range s.fields {
			g.flatten(flat, key+"."+f.name, f.shape, secret || f.sensitive)
		}
	case s.kind == "tuple":
		add(key+".#", strconv.Itoa(len(s.fields)))
		for i, f := range s.fields {
			g.flatten(flat, key+"."+strconv.Itoa(i), f.shape, secret)
		}
	case s.kind == "map":
		add(key+".%", strconv.Itoa(count))
		for _, name := range g.someKeys(count) {
			g.flatten(flat, key+"."+name, s.elem, secret)
		}
	case s.elem != nil:
		add(key+".#", strconv.Itoa(count))
		for i := range count {
			if s.kind == "set" {
				i = i*1000 + g.random.IntN(1000)
			}
			g.flatten(flat, key+"."+strconv.Itoa(i), s.elem, secret)
		}
	case s.kind == "number":
		// Elements of a flat set that agree to ten digits come out of Terraform in a random order.
		add(key, pick(g, "0", "1", "-1", "9", "10", "1.50", "1e3", "12345678901"))
	case s.kind == "bool":
		add(key, pick(g, "true", "false", "1", "0"))
	case g.Traceable:
		add(key, g.traceable(secret))
	default:
		add(key, pick(g, awkwardStrings...))
	}
}
