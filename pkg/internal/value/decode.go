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
		t.keepAsStored(at, v)
	}
}

type member struct{ name, value scan.Value }

func (t *Tree) object(at int, v scan.Value, typ *schema.Type) {
	if t.exceedsBound() {
		return
	}
	fields := typ.Fields
	first := t.makeContainer(at, typ, len(fields))
	absent, next := len(fields), 0
	var extra []member
	for name, value := range v.Members() {
		// Terraform writes attributes in order, so the next field is nearly always the one.
		i := next
		if i == len(fields) || name.Kind() != scan.PlainString || fields[i].Name != string(name.Text()) {
			i = typ.Find(normalized(name))
		}
		if i < 0 {
			extra = append(extra, member{name, value})
			t.fit.Mismatches++
		} else {
			if t.nodes[first+i].absent() {
				absent--
			}
			t.decode(first+i, value, fields[i].Type)
			next = i + 1
		}
		if t.exceedsBound() {
			return
		}
	}
	if absent > 0 {
		t.countAbsent(first, fields, absent)
	}
	if t.measuring {
		t.nodes = t.nodes[:first]
	} else if len(extra) > 0 {
		t.addUndescribed(at, extra)
	}
}

func (n *node) absent() bool { return n.typ == nil && n.kind == null }

// countAbsent adds the attributes that an object lacks to the fit, as nulls and as growth.
func (t *Tree) countAbsent(first int, fields []schema.Field, absent int) {
	if !t.inDynamic {
		t.fit.Nulls += absent
	}
	growth := absent * len("null,")
	for i := range fields {
		if t.nodes[first+i].absent() {
			growth += len(fields[i].Label)
		}
	}
	t.addGrowth(growth)
}

func (t *Tree) mapping(at int, v scan.Value, typ *schema.Type) {
	slot := t.makeContainer(at, typ, v.Len())
	for name, value := range v.Members() {
		t.decode(slot, name, schema.Leaf(schema.String))
		t.decode(slot+1, value, typ.Elem)
		slot += 2
		if t.exceedsBound() {
			return
		}
	}
	if !t.measuring {
		t.sortMap(&t.nodes[at])
	}
}

func (t *Tree) sequence(at int, v scan.Value, typ *schema.Type) {
	count := v.Len()
	if typ.Kind == schema.Tuple && count != len(typ.Fields) {
		t.keepAsStored(at, v)
		return
	}
	first, item := t.makeContainer(at, typ, count), v.First()
	for i := 0; i < count && !t.exceedsBound(); i++ {
		elem := typ.Elem
		if elem == nil {
			elem = typ.Fields[i].Type
		}
		t.decode(first+i, item, elem)
		item = item.Next()
	}
	if typ.Kind == schema.Set && count > 1 && !t.measuring && !t.exceedsBound() {
		t.sortSet(&t.nodes[at])
	}
}

// dynamic decodes {"value": ..., "type": ...}. If any part does not fit, all of it is kept as stored.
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
			t.keepAsStored(at, v)
			return
		}
	}
	typ, err := schema.ParseType(notation)
	if err != nil || value.Kind() == scan.Absent || blocks && typ.Kind.Primitive() && !value.Unset() {
		t.keepAsStored(at, v)
		return
	}
	mismatches, outer := t.fit.Mismatches, t.inDynamic
	t.inDynamic = true
	t.decode(at, value, typ)
	t.inDynamic, t.nodes[at].dynamic = outer, true
	if t.fit.Mismatches > mismatches && !outer {
		t.fit.Mismatches = mismatches
		t.keepAsStored(at, v)
	}
}

// keepAsStored records a value that does not fit.
func (t *Tree) keepAsStored(at int, v scan.Value) {
	t.fit.Mismatches++
	start := len(t.text)
	if !t.measuring {
		t.text = v.AppendCompact(t.text)
	}
	t.nodes[at] = node{kind: stored, text: t.text[start:]}
}

// addUndescribed gives an object a type of its own, which adds the members that its schema lacks.
func (t *Tree) addUndescribed(at int, extra []member) {
	narrow := t.nodes[at]
	fields := slices.Grow(slices.Clone(narrow.typ.Fields), len(extra))
	for _, m := range extra {
		fields = append(fields, schema.Field{Name: m.name.String(), Type: schema.Leaf(schema.Dynamic)})
	}
	wide := schema.Structure(schema.Object, fields)
	first, from := t.makeContainer(at, wide, len(wide.Fields)), 0
	for i, f := range wide.Fields {
		if from < narrow.count && narrow.typ.Fields[from].Name == f.Name {
			t.nodes[first+i] = t.nodes[narrow.first+from]
			from++
		}
	}
	for _, m := range extra {
		slot := first + wide.Find(m.name.Bytes())
		t.keepAsStored(slot, m.value)
		t.nodes[slot].undescribed = true
	}
	t.fit.Mismatches -= len(extra) // They were counted when they were found.
}
