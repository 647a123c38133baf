// Package schema compiles provider schemas into the types that state is decoded against. It keeps
// only what changes a rendered document: names, types, sensitivity and versions.
package schema

import (
	"errors"
	"slices"
	"sort"
	"strings"

	"github.com/zclconf/go-cty/cty/ctystrings"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// Kind is a kind of type in cty's type system. The numbers are part of the stored format.
type Kind uint8

// The kinds.
const (
	String Kind = iota + 1
	Number
	Bool
	Dynamic
	List
	Set
	Map
	Tuple
	Object
)

var kindNames = [...]string{
	String: "string", Number: "number", Bool: "bool", Dynamic: "dynamic",
	List: "list", Set: "set", Map: "map", Tuple: "tuple", Object: "object",
}

// String returns the kind's name in cty's JSON notation.
func (k Kind) String() string { return kindNames[k] }

// Primitive reports whether k is String, Number or Bool.
func (k Kind) Primitive() bool { return k < Dynamic }

// Type is a cty type that also knows which attributes are sensitive. It never changes once made.
type Type struct {
	Kind Kind
	// HasSensitive is set if an attribute at any depth is sensitive.
	HasSensitive bool
	hasDynamic   bool
	// Elem is a collection's element type. For a list or map of blocks that is stored as a dynamic
	// value, it is the block, which still says what is sensitive.
	Elem *Type
	// Fields are an object's attributes, sorted by name, or a tuple's elements.
	Fields []Field
}

// Field is an attribute of an object, or an element of a tuple.
type Field struct {
	Name string
	// Label is the name as JSON, followed by a colon, ready to be copied to the output.
	Label     string
	Type      *Type
	Sensitive bool
	// Naming is what the name says about secrets. It is set only in a provider's schema, and is nil for most names.
	Naming *secrets.Attribute
	// Optional is only ever set in the type of an output, where it is printed again.
	Optional bool
}

var leaves = [...]Type{
	String: {Kind: String}, Number: {Kind: Number}, Bool: {Kind: Bool}, Dynamic: {Kind: Dynamic, hasDynamic: true},
}

// Leaf returns the type of a primitive kind, or of Dynamic.
func Leaf(kind Kind) *Type { return &leaves[kind] }

// Collection returns a list, set or map type, or for Dynamic a collection of blocks that is stored as dynamic.
func Collection(kind Kind, elem *Type) *Type {
	return &Type{Kind: kind, Elem: elem, HasSensitive: elem.HasSensitive, hasDynamic: elem.hasDynamic || kind == Dynamic}
}

// Structure returns an object or tuple type, and keeps fields. If a name is repeated, its last field wins.
func Structure(kind Kind, fields []Field) *Type {
	if kind == Object {
		slices.Reverse(fields)
		slices.SortStableFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
		fields = slices.CompactFunc(fields, func(a, b Field) bool { return a.Name == b.Name })
	}
	t := &Type{Kind: kind, Fields: fields}
	var label []byte
	for i := range fields {
		f := &fields[i]
		if kind == Object && f.Label == "" {
			label = append(scan.AppendQuoted(label[:0], f.Name), ':')
			f.Label = string(label)
		}
		t.HasSensitive = t.HasSensitive || f.Sensitive || f.Type.HasSensitive
		t.hasDynamic = t.hasDynamic || f.Type.hasDynamic
	}
	return t
}

// Find returns the position of an object's attribute, or -1.
func (t *Type) Find(name []byte) int {
	// slices.BinarySearchFunc would need name copied into a string.
	i := sort.Search(len(t.Fields), func(i int) bool { return t.Fields[i].Name >= string(name) })
	if i == len(t.Fields) || t.Fields[i].Name != string(name) {
		return -1
	}
	return i
}

var errType = errors.New("the type is not valid")

// ParseType reads a type in cty's JSON notation.
func ParseType(v scan.Value) (*Type, error) {
	if kind := kindNamed(v); kind >= String && kind <= Dynamic {
		return Leaf(kind), nil
	}
	parts := v.Len()
	if v.Kind() != scan.Array || parts < 2 {
		return nil, errType
	}
	switch kind, detail := kindNamed(v.First()), v.First().Next(); {
	case kind >= List && kind <= Map && parts == 2:
		elem, err := ParseType(detail)
		if err != nil {
			return nil, err
		}
		return Collection(kind, elem), nil
	case kind == Tuple && parts == 2 && (detail.Kind() == scan.Array || detail.Unset()):
		return parseTuple(detail)
	case kind == Object && parts <= 3 && (detail.Kind() == scan.Object || detail.Unset()):
		var optional scan.Value
		if parts == 3 {
			optional = detail.Next()
		}
		return parseObject(detail, optional)
	default:
		return nil, errType
	}
}

// kindNamed returns zero if v is not a string that names a kind.
func kindNamed(v scan.Value) Kind { return Kind(max(slices.Index(kindNames[:], string(v.Bytes())), 0)) }

func parseTuple(elements scan.Value) (*Type, error) {
	fields := make([]Field, 0, elements.Len())
	for element := range elements.Elements() {
		t, err := ParseType(element)
		if err != nil {
			return nil, err
		}
		fields = append(fields, Field{Type: t})
	}
	return Structure(Tuple, fields), nil
}

func parseObject(attributes, optional scan.Value) (*Type, error) {
	fields := make([]Field, 0, attributes.Len()/2)
	for name, attribute := range attributes.Members() {
		t, err := ParseType(attribute)
		if err != nil {
			return nil, err
		}
		fields = append(fields, Field{Name: AttributeName(name), Type: t})
	}
	t := Structure(Object, fields)
	for name := range optional.Elements() {
		i := t.Find([]byte(AttributeName(name)))
		if i < 0 {
			return nil, errType
		}
		t.Fields[i].Optional = true
	}
	return t, nil
}

// AttributeName returns a JSON name in the normal form that cty gives every attribute name.
func AttributeName(name scan.Value) string { return ctystrings.Normalize(name.String()) }

// AppendJSON writes the type in cty's JSON notation.
func (t *Type) AppendJSON(out []byte) []byte {
	if t.Kind <= Dynamic {
		return scan.AppendQuoted(out, t.Kind.String())
	}
	out = append(scan.AppendQuoted(append(out, '['), t.Kind.String()), ',')
	if t.Elem != nil {
		return append(t.Elem.AppendJSON(out), ']')
	}
	brackets := "[]"
	if t.Kind == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	var optional []byte
	for i, f := range t.Fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = f.Type.AppendJSON(append(out, f.Label...))
		if f.Optional {
			optional = scan.AppendQuoted(append(optional, ','), f.Name)
		}
	}
	out = append(out, brackets[1])
	if optional != nil {
		out = append(append(append(out, ",["...), optional[1:]...), ']')
	}
	return append(out, ']')
}

// Equal reports whether cty would call two types the same.
func (t *Type) Equal(other *Type) bool {
	if t.Kind != other.Kind || t.Kind <= Dynamic {
		return t.Kind == other.Kind
	}
	if t.Elem != nil {
		return t.Elem.Equal(other.Elem)
	}
	return slices.EqualFunc(t.Fields, other.Fields, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}
