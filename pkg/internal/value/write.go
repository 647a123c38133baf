package value

import "github.com/statemill/statemill/pkg/internal/schema"

// Omitted reports whether the value is one that Terraform leaves out: null, or an object with no
// attributes. A value that redaction nulled is still written.
func (t *Tree) Omitted() bool {
	root := &t.nodes[0]
	return root.kind == null && !root.marked || root.kind == schema.Object && root.count == 0
}

// AppendValue writes the value as JSON.
func (t *Tree) AppendValue(out []byte) []byte { return t.appendValue(out, &t.nodes[0]) }

func (t *Tree) appendValue(out []byte, n *node) []byte {
	switch n.kind {
	case null:
		return append(out, "null"...)
	case schema.String:
		return append(append(append(out, '"'), n.text...), '"')
	case schema.Object:
		out = append(out, '{')
		children, fields := t.children(n), n.typ.Fields
		for i := range children {
			out = append(t.appendValue(append(out, fields[i].Label...), &children[i]), ',')
		}
		return Close(out, '}')
	case schema.Map:
		out = append(out, '{')
		children := t.children(n)
		for i := range children {
			out = append(t.appendValue(out, &children[i]), ":,"[i%2])
		}
		return Close(out, '}')
	case schema.List, schema.Set, schema.Tuple:
		out = append(out, '[')
		children := t.children(n)
		for i := range children {
			out = append(t.appendValue(out, &children[i]), ',')
		}
		return Close(out, ']')
	default:
		return append(out, n.text...)
	}
}

// Close ends an array or object in which every item was followed by a comma.
func Close(out []byte, bracket byte) []byte {
	if last := len(out) - 1; out[last] == ',' {
		out = out[:last]
	}
	return append(out, bracket)
}

// AppendMarks writes the value's shape as sensitive_values shows it: true for what is marked, and
// false for any other leaf, which an object or a map leaves out.
func (t *Tree) AppendMarks(out []byte) []byte { return t.appendMarks(out, &t.nodes[0]) }

func (t *Tree) appendMarks(out []byte, n *node) []byte {
	if n.marked {
		return append(out, "true"...)
	}
	children := t.children(n)
	switch n.kind {
	case schema.Object:
		out = append(out, '{')
		for i := range children {
			if child := &children[i]; child.marked || child.isContainer() {
				out = append(t.appendMarks(append(out, n.typ.Fields[i].Label...), child), ',')
			}
		}
		return Close(out, '}')
	case schema.Map:
		out = append(out, '{')
		for i := 1; i < len(children); i += 2 {
			if child := &children[i]; child.marked || child.isContainer() {
				out = append(t.appendValue(out, &children[i-1]), ':')
				out = append(t.appendMarks(out, child), ',')
			}
		}
		return Close(out, '}')
	case schema.List, schema.Set, schema.Tuple:
		out = append(out, '[')
		for i := range children {
			out = append(t.appendMarks(out, &children[i]), ',')
		}
		return Close(out, ']')
	default:
		return append(out, "false"...)
	}
}

// Type returns the value's concrete type: each dynamic part that is not null is replaced by the type
// stored with it. The value must fit.
func (t *Tree) Type() *schema.Type { return t.typeOf(&t.nodes[0]) }

func (t *Tree) typeOf(n *node) *schema.Type {
	children := t.children(n)
	switch n.kind {
	case schema.Object, schema.Tuple:
		fields := make([]schema.Field, len(children))
		for i, f := range n.typ.Fields {
			fields[i] = schema.Field{Name: f.Name, Label: f.Label, Type: f.Type}
			if children[i].typ != nil {
				fields[i].Type = t.typeOf(&children[i])
			}
		}
		return schema.Structure(n.kind, fields)
	case schema.List, schema.Set, schema.Map:
		for element := range t.elements(n) {
			if elem := t.typeOf(element); elem.Kind != schema.Dynamic {
				return schema.Collection(n.kind, elem)
			}
		}
	default:
	}
	return n.typ
}
