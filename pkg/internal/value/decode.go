package value

import (
	"slices"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

func (t *Tree) decode(at int, v scan.Value, typ *schema.Type) {
	switch kind := v.Kind(); {
	case kind == scan.Null:
		t.nodes[at] = node{typ: typ}
	case typ.Kind == schema.String && (kind == scan.PlainString || kind == scan.EscapedString):
		// Most of a state is such strings, which are written as they were read.
		t.nodes[at] = node{kind: schema.String, typ: typ, text: v.Text(), form: kind}
	case typ.Kind.Primitive() && kind < scan.Array:
		t.primitive(at, v, typ)
	case kind == scan.Object && typ.Kind == schema.Object:
		t.object(at, v, typ)
	case kind == scan.Object && typ.Kind == schema.Map:
		t.mapping(at, v, typ)
	case kind == scan.Object && typ.Kind == schema.Dynamic:
		t.dynamic(at, v, typ.Elem != nil)
	case kind == scan.Array && (typ.Kind == schema.List || typ.Kind == schema.Set || typ.Kind == schema.Tuple):
		t.sequence(at, v, typ)
	default:
		t.keep(at, v)
	}
}

type member struct{ name, value scan.Value }

func (t *Tree) object(at int, v scan.Value, typ *schema.Type) {
	if t.spent() {
		return
	}
	fields := typ.Fields
	first := t.branch(at, typ, len(fields))
	absent, next := len(fields), 0
	var extra []member
	for name, value := range v.Members() {
		// Terraform writes attributes in order, so the next field is nearly always the one.
		i := next
		if i == len(fields) || name.Kind() != scan.PlainString || fields[i].Name != string(name.Text()) {
			i = typ.Find(normal(name))
		}
		if i < 0 {
			extra = append(extra, member{name, value})
			t.fit.Misfits++
		} else {
			if t.nodes[first+i].absent() {
				absent--
			}
			t.decode(first+i, value, fields[i].Type)
			next = i + 1
		}
		if t.spent() {
			return
		}
	}
	if absent > 0 {
		t.fill(first, fields, absent)
	}
	if t.testing {
		t.nodes = t.nodes[:first]
	} else if len(extra) > 0 {
		t.widen(at, extra)
	}
}

func (n *node) absent() bool { return n.typ == nil && n.kind == null }

// fill counts the attributes that an object lacks.
func (t *Tree) fill(first int, fields []schema.Field, absent int) {
	if !t.inDynamic {
		t.fit.Nulls += absent
	}
	growth := absent * len("null,")
	for i := range fields {
		if t.nodes[first+i].absent() {
			growth += len(fields[i].Label)
		}
	}
	t.grow(growth)
}

func (t *Tree) mapping(at int, v scan.Value, typ *schema.Type) {
	slot := t.branch(at, typ, v.Len())
	for name, value := range v.Members() {
		t.decode(slot, name, schema.Leaf(schema.String))
		t.decode(slot+1, value, typ.Elem)
		slot += 2
		if t.spent() {
			return
		}
	}
	if !t.testing {
		t.sortMap(&t.nodes[at])
	}
}

func (t *Tree) sequence(at int, v scan.Value, typ *schema.Type) {
	count := v.Len()
	if typ.Kind == schema.Tuple && count != len(typ.Fields) {
		t.keep(at, v)
		return
	}
	first, item := t.branch(at, typ, count), v.First()
	for i := 0; i < count && !t.spent(); i++ {
		elem := typ.Elem
		if elem == nil {
			elem = typ.Fields[i].Type
		}
		t.decode(first+i, item, elem)
		item = item.Next()
	}
	if typ.Kind == schema.Set && count > 1 && !t.testing && !t.spent() {
		t.sortSet(&t.nodes[at])
	}
}

// dynamic decodes {"value": ..., "type": ...}. If any of it is amiss, all of it is kept as stored.
// A value that holds blocks cannot be a primitive.
func (t *Tree) dynamic(at int, v scan.Value, blocks bool) {
	var value, notation scan.Value
	for name, item := range v.Members() {
		switch string(name.Bytes()) {
		case "value":
			value = item
		case "type":
			notation = item
		default:
			t.keep(at, v)
			return
		}
	}
	typ, err := schema.ParseType(notation)
	if err != nil || value.Kind() == scan.Absent || blocks && typ.Kind.Primitive() && !value.Unset() {
		t.keep(at, v)
		return
	}
	misfits, outer := t.fit.Misfits, t.inDynamic
	t.inDynamic = true
	t.decode(at, value, typ)
	t.inDynamic, t.nodes[at].dynamic = outer, true
	if t.fit.Misfits > misfits && !outer {
		t.fit.Misfits = misfits
		t.keep(at, v)
	}
}

// keep records a value that does not fit.
func (t *Tree) keep(at int, v scan.Value) {
	t.fit.Misfits++
	start := len(t.text)
	if !t.testing {
		t.text = v.AppendCompact(t.text)
	}
	t.nodes[at] = node{kind: stored, text: t.text[start:]}
}

// widen gives an object a type of its own, with room for the members that its type lacks.
func (t *Tree) widen(at int, extra []member) {
	narrow := t.nodes[at]
	fields := slices.Grow(slices.Clone(narrow.typ.Fields), len(extra))
	for _, m := range extra {
		fields = append(fields, schema.Field{Name: m.name.String(), Type: schema.Leaf(schema.Dynamic)})
	}
	wide := schema.Structure(schema.Object, fields)
	first, from := t.branch(at, wide, len(wide.Fields)), 0
	for i, f := range wide.Fields {
		if from < narrow.count && narrow.typ.Fields[from].Name == f.Name {
			t.nodes[first+i] = t.nodes[narrow.first+from]
			from++
		}
	}
	for _, m := range extra {
		slot := first + wide.Find(m.name.Bytes())
		t.keep(slot, m.value)
		t.nodes[slot].undescribed = true
	}
	t.fit.Misfits -= len(extra) // They were counted when they were found.
}
