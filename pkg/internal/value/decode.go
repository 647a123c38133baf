// Package value decodes stored JSON against a type, as cty would, and writes it as Terraform shows it.
//
// Building cty values costs thousands of allocations for one instance. Here an instance becomes a
// flat slice of nodes that point into the input, and the next instance uses the same memory.
package value

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/statemill/statemill/pkg/internal/flatmap"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

// maxFilled is the most nulls that one value may gain. A few bytes of input can ask for any number.
const maxFilled = 1_000_000

var tooManyNulls = fmt.Sprintf("filling in absent values passes the limit of %d", maxFilled)

// Beyond the kinds of type, a node can be one of these.
const (
	null schema.Kind = 0
	// stored is a value that the type does not describe, kept as it was.
	stored = schema.Object + 1
)

type node struct {
	// text is a leaf as it will be written, without the quotes of a string.
	text []byte
	// typ is nil only for an absent attribute or a stored value.
	typ *schema.Type
	// first and count place the children in Tree.nodes. A map's are keys and values in turn.
	first, count int
	kind         schema.Kind
	// form says how a string's text is escaped.
	form   scan.Kind
	marked bool
	// undescribed is set on a stored attribute whose name the type lacks.
	undescribed bool
	// dynamic is set if the value brought its own type.
	dynamic bool
}

// Fit says how well a value fits a type.
type Fit struct {
	// Misfits counts the attributes that the type lacks, and the values that it does not take.
	Misfits int
	// Nulls counts the attributes that the value lacks.
	Nulls int
	// Limit describes a limit that the value passes under this type, which also counts as a misfit.
	Limit string
}

// Unbounded is the bound that lets a test run to its end.
var Unbounded = Fit{Misfits: math.MaxInt, Nulls: math.MaxInt}

// Input is stored attributes: JSON, or flat if Flat is set. Absent JSON is an empty object.
type Input struct {
	JSON scan.Value
	Flat *flatmap.Map
}

// Tree holds one decoded value at a time. The zero value is ready to use.
type Tree struct {
	nodes []node
	// text holds the leaves that had to be rewritten.
	text []byte

	fit, bound Fit
	// testing skips the work that cannot change the fit: rewriting text, and sorting.
	testing   bool
	filled    int
	inDynamic bool

	scratch []byte
	sorter  sorter
	// keys decodes the keys in sensitive paths.
	keys *Tree
}

// Decode replaces the tree with a value. What does not fit is kept as it was stored. If the fit
// names a limit, the tree is not whole.
func (t *Tree) Decode(in Input, typ *schema.Type) Fit { return t.run(in, typ, Unbounded, false) }

// Test measures a fit, and gives up once either of its counts passes bound. It leaves no usable tree.
func (t *Tree) Test(in Input, typ *schema.Type, bound Fit) Fit { return t.run(in, typ, bound, true) }

func (t *Tree) run(in Input, typ *schema.Type, bound Fit, testing bool) Fit {
	t.nodes, t.text = append(t.nodes[:0], node{}), t.text[:0]
	t.fit, t.bound, t.testing, t.filled = Fit{}, bound, testing, 0
	v := in.JSON
	if in.Flat != nil {
		text, ok := in.Flat.Expand(typ, maxFilled)
		if !ok {
			return Fit{Misfits: 1, Limit: tooManyNulls}
		}
		var err error
		if v, err = scan.Parse(text); err != nil {
			return Fit{Misfits: 1, Limit: err.Error()}
		}
	}
	if v.Kind() == scan.Absent {
		t.object(0, v, typ)
	} else {
		t.decode(0, v, typ)
	}
	return t.fit
}

func (t *Tree) spent() bool {
	return t.fit.Misfits > t.bound.Misfits || t.fit.Nulls > t.bound.Nulls
}

func (t *Tree) pastLimit(limit string) {
	t.fit.Limit, t.bound.Misfits = limit, -1
	t.fit.Misfits++
}

// branch makes a node a container, and returns the position of its first child.
func (t *Tree) branch(at int, typ *schema.Type, count int) int {
	first := len(t.nodes)
	t.nodes = slices.Grow(t.nodes, count)[:first+count]
	clear(t.nodes[first:])
	t.nodes[at] = node{kind: typ.Kind, typ: typ, first: first, count: count}
	return first
}

func (t *Tree) children(n *node) []node { return t.nodes[n.first : n.first+n.count] }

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

// keep records a value that does not fit.
func (t *Tree) keep(at int, v scan.Value) {
	t.fit.Misfits++
	if start := len(t.text); !t.testing {
		t.text = v.AppendCompact(t.text)
		t.nodes[at] = node{kind: stored, text: t.text[start:]}
	} else {
		t.nodes[at] = node{kind: stored}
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
			if slot := &t.nodes[first+i]; slot.typ == nil && slot.kind == null {
				absent--
			}
			t.decode(first+i, value, fields[i].Type)
			next = i + 1
		}
		if t.spent() {
			return
		}
	}
	if !t.inDynamic {
		t.fit.Nulls += absent
	}
	if t.filled += absent; t.filled > maxFilled {
		t.pastLimit(tooManyNulls)
	}
	if len(extra) > 0 && !t.testing {
		t.widen(at, extra)
	}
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

func (t *Tree) mapping(at int, v scan.Value, typ *schema.Type) {
	slot := t.branch(at, typ, v.Len())
	for name, value := range v.Members() {
		t.decode(slot, name, schema.Leaf(schema.String))
		t.decode(slot+1, value, typ.Elem)
		slot += 2
	}
	if !t.testing && !t.spent() {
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
	for i := range count {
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
		switch name := name.Bytes(); {
		case bytes.Equal(name, []byte("value")):
			value = item
		case bytes.Equal(name, []byte("type")):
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
