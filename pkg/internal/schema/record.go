package schema

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/statemill/statemill/pkg/internal/secrets"
)

// Schema describes the attributes, or the identity, of one resource type.
type Schema struct {
	Version uint64
	// Type is an object type.
	Type *Type
}

// ID identifies a Schema by its content. The zero ID means that there is none.
type ID [12]byte

// Record is a Schema in its stored form, which docs/reference/storage.md describes. Equal schemas
// have equal records.
type Record []byte

// ID returns the start of the record's SHA-256.
func (r Record) ID() ID {
	sum := sha256.Sum256(r)
	return ID(sum[:len(ID{})])
}

// Record encodes the schema. Each distinct nested type is written once: some AWS types repeat
// theirs thousands of times, and are megabytes long as a tree.
func (s Schema) Record() Record {
	e := encoder{out: binary.AppendUvarint(nil, s.Version), numbers: map[string]uint64{}}
	e.number(s.Type)
	return e.out
}

type encoder struct {
	out     []byte
	numbers map[string]uint64
}

// firstDefined is the number of a record's first definition. Lower numbers are the primitives and Dynamic.
const firstDefined = uint64(Dynamic) + 1

// number returns the number that refers to a type, and defines the type if it is new.
func (e *encoder) number(t *Type) uint64 {
	if t.Kind <= Dynamic && t.Elem == nil {
		return uint64(t.Kind)
	}
	definition := []byte{byte(t.Kind)}
	if t.Elem != nil {
		definition = binary.AppendUvarint(definition, e.number(t.Elem))
	} else {
		definition = binary.AppendUvarint(definition, uint64(len(t.Fields)))
	}
	for _, f := range t.Fields {
		reference := e.number(f.Type) << 1
		if f.Sensitive {
			reference |= 1
		}
		definition = append(binary.AppendUvarint(definition, uint64(len(f.Name))), f.Name...)
		definition = binary.AppendUvarint(definition, reference)
	}
	number, known := e.numbers[string(definition)]
	if !known {
		number = firstDefined + uint64(len(e.numbers))
		e.numbers[string(definition)] = number
		e.out = append(e.out, definition...)
	}
	return number
}

var errRecord = errors.New("the schema record is damaged")

// Schema decodes the record.
func (r Record) Schema() (*Schema, error) {
	d := decoder{rest: r, types: []*Type{nil, Leaf(String), Leaf(Number), Leaf(Bool), Leaf(Dynamic)}}
	version := d.uvarint()
	for len(d.rest) > 0 && !d.bad {
		d.types = append(d.types, d.definition())
	}
	root := d.types[len(d.types)-1]
	if d.bad || root.Kind != Object {
		return nil, errRecord
	}
	return &Schema{Version: version, Type: root}, nil
}

// decoder sets bad at the first error and continues with placeholders, so that Schema checks only once.
type decoder struct {
	rest  []byte
	types []*Type
	bad   bool
}

func (d *decoder) uvarint() uint64 {
	n, size := binary.Uvarint(d.rest)
	d.bad = d.bad || size <= 0
	d.rest = d.rest[max(size, 0):]
	return n
}

// length reads a count of items. Each takes at least a byte, so it cannot exceed the bytes left.
func (d *decoder) length() int {
	n := d.uvarint()
	if n > uint64(len(d.rest)) {
		d.bad = true
		return 0
	}
	return int(n)
}

func (d *decoder) reference(number uint64) *Type {
	if number == 0 || number >= uint64(len(d.types)) {
		d.bad = true
		return Leaf(Dynamic)
	}
	return d.types[number]
}

func (d *decoder) definition() *Type {
	kind := Kind(d.rest[0])
	d.rest = d.rest[1:]
	if kind < Dynamic || kind > Object {
		d.bad = true
		return Leaf(Dynamic)
	}
	if kind <= Map {
		return Collection(kind, d.reference(d.uvarint()))
	}
	fields := make([]Field, d.length())
	for i := range fields {
		size := d.length()
		name := d.rest[:size]
		d.rest = d.rest[size:]
		d.bad = d.bad || !utf8.Valid(name)
		reference := d.uvarint()
		fields[i] = Field{Name: string(name), Type: d.reference(reference >> 1), Sensitive: reference&1 == 1}
		fields[i].Naming = secrets.ClassifyAttribute(fields[i].Name)
	}
	return Structure(kind, fields)
}
