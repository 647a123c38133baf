package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// answer is a provider's two replies. The field numbers in this file are those of tfplugin5.proto
// and tfplugin6.proto, which terraform-plugin-go publishes.
type answer struct {
	protocol            int
	schemas, identities []byte
}

// These types have the form of `terraform providers schema -json`.
type (
	schemas struct {
		Resources  map[string]schema `json:"resource_schemas,omitempty"`
		Data       map[string]schema `json:"data_source_schemas,omitempty"`
		Identities map[string]schema `json:"resource_identity_schemas,omitempty"`
	}
	// schema has a block or, for an identity, attributes.
	schema struct {
		Version    uint64               `json:"version"`
		Block      *object              `json:"block,omitempty"`
		Attributes map[string]attribute `json:"attributes,omitempty"`
	}
	// object is a block, or the type of a nested attribute.
	object struct {
		Attributes map[string]attribute   `json:"attributes,omitempty"`
		Blocks     map[string]nestedBlock `json:"block_types,omitempty"`
		Nesting    string                 `json:"nesting_mode,omitempty"`
	}
	attribute struct {
		Type      json.RawMessage `json:"type,omitempty"`
		Nested    *object         `json:"nested_type,omitempty"`
		Sensitive bool            `json:"sensitive,omitempty"`
		WriteOnly bool            `json:"write_only,omitempty"`
	}
	nestedBlock struct {
		Nesting string `json:"nesting_mode"`
		Block   object `json:"block"`
	}
)

func (a answer) dump(address string) ([]byte, error) {
	d := &decoder{protocol: a.protocol}
	all := schemas{Resources: map[string]schema{}, Data: map[string]schema{}, Identities: map[string]schema{}}
	for f := range d.fields(a.schemas) {
		switch f.number {
		case 2:
			d.entry(all.Resources, f.bytes, d.schema)
		case 3:
			d.entry(all.Data, f.bytes, d.schema)
		case 4:
			d.diagnostic(f.bytes)
		}
	}
	for f := range d.fields(a.identities) {
		switch f.number {
		case 1:
			d.entry(all.Identities, f.bytes, d.identity)
		case 2:
			d.diagnostic(f.bytes)
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	dump, err := json.Marshal(struct {
		Format    string             `json:"format_version"`
		Providers map[string]schemas `json:"provider_schemas"`
	}{"1.0", map[string]schemas{address: all}})
	if err != nil {
		return nil, errJunk
	}
	return dump, nil
}

var errJunk = errors.New("the provider's answer is not a schema")

// Real schemas nest about 15 deep.
const maxDepth = 200

// decoder reads nothing more after its first error, so that only its caller has to check.
type decoder struct {
	protocol int
	depth    int
	err      error
}

// field has bytes or a value, by its wire type.
type field struct {
	number protowire.Number
	bytes  []byte
	value  uint64
}

func (d *decoder) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		d.depth++
		defer func() { d.depth-- }()
		for len(message) > 0 && d.err == nil {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 || d.depth > maxDepth {
				d.err = errJunk
				return
			}
			f, body := field{number: number}, message[protowire.SizeTag(number):size]
			switch kind {
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(body)
			case protowire.VarintType:
				f.value, _ = protowire.ConsumeVarint(body)
			}
			if message = message[size:]; !yield(f) {
				return
			}
		}
	}
}

// last returns a field that does not repeat.
func (d *decoder) last(message []byte, number protowire.Number) (found field) {
	for f := range d.fields(message) {
		if f.number == number {
			found = f
		}
	}
	return found
}

// name returns the first field, which is the name in every message that has one.
func (d *decoder) name(message []byte) string { return string(d.last(message, 1).bytes) }

func (d *decoder) entry(into map[string]schema, message []byte, read func([]byte) schema) {
	into[d.name(message)] = read(d.last(message, 2).bytes)
}

func (d *decoder) diagnostic(message []byte) {
	const severityError = 1
	if d.last(message, 1).value == severityError {
		d.err = fmt.Errorf("the provider reports an error: %.200s: %.400s", d.last(message, 2).bytes, d.last(message, 3).bytes)
	}
}

func (d *decoder) schema(message []byte) schema {
	return schema{Version: d.last(message, 1).value, Block: new(d.block(d.last(message, 2).bytes))}
}

func (d *decoder) identity(message []byte) schema {
	s := schema{Version: d.last(message, 1).value, Attributes: map[string]attribute{}}
	for f := range d.fields(message) {
		if f.number == 2 {
			s.Attributes[d.name(f.bytes)] = attribute{Type: d.last(f.bytes, 2).bytes}
		}
	}
	return s
}

func (d *decoder) block(message []byte) object {
	b := object{Attributes: map[string]attribute{}, Blocks: map[string]nestedBlock{}}
	for f := range d.fields(message) {
		switch f.number {
		case 2:
			b.Attributes[d.name(f.bytes)] = d.attribute(f.bytes)
		case 3:
			b.Blocks[d.name(f.bytes)] = nestedBlock{Nesting: d.nesting(f.bytes), Block: d.block(d.last(f.bytes, 2).bytes)}
		}
	}
	return b
}

func (d *decoder) attribute(message []byte) (a attribute) {
	for f := range d.fields(message) {
		switch {
		case f.number == 2:
			a.Type = f.bytes
		case f.number == 7:
			a.Sensitive = f.value != 0
		case f.number == 10 && d.protocol == 5, f.number == 11 && d.protocol == 6:
			a.WriteOnly = f.value != 0
		case f.number == 10:
			a.Nested = new(d.nestedType(f.bytes))
		}
	}
	return a
}

func (d *decoder) nestedType(message []byte) object {
	o := object{Attributes: map[string]attribute{}, Nesting: d.nesting(message)}
	for f := range d.fields(message) {
		if f.number == 1 {
			o.Attributes[d.name(f.bytes)] = d.attribute(f.bytes)
		}
	}
	return o
}

// nesting leaves a mode that it does not know for the cache to refuse, which names the attribute.
func (d *decoder) nesting(message []byte) string {
	modes := []string{"invalid", "single", "list", "set", "map", "group", "unknown"}
	return modes[min(d.last(message, 3).value, uint64(len(modes)-1))]
}
