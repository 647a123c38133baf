package statefile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/flatmap"
	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

// parseLegacy reads formats 1 to 3, which Terraform wrote up to 0.11.
func (p *parser) parseLegacy(root scan.Value, format int) error {
	var f fieldReader
	for module := range f.ofKind("modules", root.Get("modules"), scan.Array).Elements() {
		f.ofKind("modules", module, scan.Object)
		path := legacyPath(&f, module.Get("path"))
		if err := p.legacyResources(path, f.ofKind("resources", module.Get("resources"), scan.Object), format); err != nil {
			return err
		}
		for name, v := range f.ofKind("outputs", module.Get("outputs"), scan.Object).Members() {
			output := Output{Name: name.String(), Value: v}
			if format > 1 {
				output.Value, output.Sensitive = v.Get("value"), f.boolean("sensitive", v.Get("sensitive"))
			}
			output.Type = asCollection(impliedType(output.Value))
			if len(path) == 0 {
				f.check("outputs", output.Value.Kind() != scan.Absent)
				p.outputs[output.Name] = output
			} else if !output.Value.Unset() {
				p.state.ChildOutputs = append(p.state.ChildOutputs, output)
			}
		}
	}
	return f.err("the state's modules")
}

func legacyPath(f *fieldReader, v scan.Value) address.Path {
	var path address.Path
	for name := range f.texts("path", v).Elements() {
		if name == v.First() {
			f.check("path", name.String() == "root")
			continue
		}
		path = append(path, address.Step{Name: "module"}, address.Step{Name: name.String()})
	}
	return path
}

func (p *parser) legacyResources(path address.Path, resources scan.Value, format int) error {
	if resources.Len() == 0 {
		return nil
	}
	m, err := p.module(path)
	if err != nil {
		return err
	}
	for key, v := range resources.Members() {
		if err := p.legacyResource(m, key.String(), v, format); err != nil {
			return err
		}
	}
	return nil
}

// legacyResource reads the objects under a key such as "data.aws_ami.base" or "aws_instance.web.2".
func (p *parser) legacyResource(m *Module, key string, v scan.Value, format int) error {
	rest, data := strings.CutPrefix(key, "data.")
	parts := strings.SplitN(rest, ".", 3)
	var index address.Key
	var err error
	if len(parts) == 3 {
		index.Kind = address.IntKey
		index.Int, err = strconv.ParseInt(parts[2], 10, 64)
	}
	if len(parts) < 2 || err != nil || v.Kind() != scan.Object {
		return invalid("the resource %s is not valid", refusal.Name(key))
	}
	r, err := p.resource(m, data, parts[0], parts[1])
	if err != nil {
		return err
	}
	provider, err := p.provider(r, v.Get("provider"))
	if err != nil {
		return err
	}
	var f fieldReader
	deposed := 0
	add := func(object scan.Value, isCurrent bool) *Instance {
		i := p.instance(m, r, object)
		i.Key, i.Provider = index, provider
		if !isCurrent {
			deposed++
			i.Deposed = fmt.Sprintf("%08x", deposed)
		}
		legacyObject(&f, i, object, format)
		return i
	}
	primary := f.ofKind("primary", v.Get("primary"), scan.Object)
	if !primary.Unset() {
		add(primary, true)
	}
	for object := range f.ofKind("deposed", v.Get("deposed"), scan.Array).Elements() {
		add(f.ofKind("deposed", object, scan.Object), false)
	}
	// Format 1 lists tainted objects separately. Terraform drops them when it upgrades the state,
	// but they still exist, so they are kept here.
	tainted := v.Get("tainted")
	for object := range tainted.Elements() {
		add(f.ofKind("tainted", object, scan.Object), primary.Unset() && object == tainted.First()).Tainted = true
	}
	return f.err(r.Address)
}

func legacyObject(f *fieldReader, i *Instance, v scan.Value, format int) {
	i.Tainted = f.boolean("tainted", v.Get("tainted"))
	if version := v.Get("meta").Get("schema_version"); version.Kind() == scan.Number || version.Kind().IsString() {
		// Terraform reads a version that is not a number as zero.
		i.SchemaVersion, _ = strconv.ParseUint(string(version.Text()), 10, 64)
	}
	entries := f.flat("attributes", v.Get("attributes"))
	id := f.text("id", v.Get("id"))
	if id != "" && !slices.ContainsFunc(entries, func(e flatmap.Entry) bool { return e.Key == "id" && e.Value != "" }) {
		entries = append(entries, flatmap.Entry{Key: "id", Value: id})
	}
	if len(entries) > 0 {
		i.Flat = flatmap.New(entries, format)
	}
}

// impliedType infers a type from the structure of a JSON value.
func impliedType(v scan.Value) *schema.Type {
	var members []schema.Field
	switch kind := v.Kind(); {
	case kind.IsString():
		return schema.Leaf(schema.String)
	case kind == scan.Number:
		return schema.Leaf(schema.Number)
	case kind == scan.True || kind == scan.False:
		return schema.Leaf(schema.Bool)
	case kind == scan.Array:
		for item := range v.Elements() {
			members = append(members, schema.Field{Type: impliedType(item)})
		}
		return schema.Structure(schema.Tuple, members)
	case kind == scan.Object:
		for name, item := range v.Members() {
			members = append(members, schema.Field{Name: schema.AttributeName(name), Type: impliedType(item)})
		}
		return schema.Structure(schema.Object, members)
	default:
		return schema.Leaf(schema.Dynamic)
	}
}

// asCollection makes a list or a map of a tuple or object whose members all have one type.
func asCollection(t *schema.Type) *schema.Type {
	if len(t.Fields) == 0 {
		return t
	}
	elem := t.Fields[0].Type
	if slices.ContainsFunc(t.Fields[1:], func(f schema.Field) bool { return !f.Type.Equal(elem) }) {
		return t
	}
	if t.Kind == schema.Tuple {
		return schema.Collection(schema.List, asCollection(elem))
	}
	return schema.Collection(schema.Map, asCollection(elem))
}

// expandRemoteStates is for the one type whose flat attributes no schema can describe.
func expandRemoteStates(instances []*Instance) (err error) {
	for _, i := range instances {
		if i.Flat != nil && i.Data && i.Type == "terraform_remote_state" && i.Provider.Address == address.Builtin {
			if i.Attributes, err = scan.Parse(i.Flat.RemoteState()); err != nil {
				return err
			}
			i.Flat = nil
		}
	}
	return nil
}
