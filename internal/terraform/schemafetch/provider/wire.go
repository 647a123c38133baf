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
	d.checkDiagnostics(a.schemas, 4)
	d.checkDiagnostics(a.identities, 2)
	all := schemas{
		Resources:  byName(d, a.schemas, 2, d.schemaEntry),
		Data:       byName(d, a.schemas, 3, d.schemaEntry),
		Identities: byName(d, a.identities, 1, d.identityEntry),
	}
	if d.err != nil {
		return nil, d.err
	}
	dump, err := json.Marshal(struct {
		Format    string             `json:"format_version"`
		Providers map[string]schemas `json:"provider_schemas"`
	}{"1.0", map[string]schemas{address: all}})
	if err != nil {
		return nil, errMalformed
	}
	return dump, nil
}

var errMalformed = errors.New("the provider's answer is not a schema")

// Real schemas nest about 15 deep.
const maxDepth = 200

// decoder stops reading at its first error, so that err has to be checked only once, at the end.
type decoder struct {
	protocol int
	depth    int
	err      error
}

// field holds bytes or a value, depending on its wire type.
type field struct {
	bytes []byte
	value uint64
}

// fields yields every field of a message that has the given number.
func (d *decoder) fields(message []byte, wanted protowire.Number) iter.Seq[field] {
	return func(yield func(field) bool) {
		d.depth++
		defer func() { d.depth-- }()
		for len(message) > 0 && d.err == nil {
			number, kind, size := protowire.ConsumeField(message)
			if size < 0 || d.depth > maxDepth {
				d.err = errMalformed
				return
			}
			var f field
			switch body := message[protowire.SizeTag(number):size]; kind {
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(body)
			case protowire.VarintType:
				f.value, _ = protowire.ConsumeVarint(body)
			}
			message = message[size:]
			if number == wanted && !yield(f) {
				return
			}
		}
	}
}

// last returns a field that does not repeat.
func (d *decoder) last(message []byte, number protowire.Number) (found field) {
	for f := range d.fields(message, number) {
		found = f
	}
	return found
}

// byName decodes a repeated field into a map. Every message that has a name has it in field 1.
func byName[T any](d *decoder, message []byte, number protowire.Number, decode func([]byte) T) map[string]T {
	all := map[string]T{}
	for f := range d.fields(message, number) {
		all[string(d.last(f.bytes, 1).bytes)] = decode(f.bytes)
	}
	return all
}

func (d *decoder) checkDiagnostics(message []byte, number protowire.Number) {
	const severityError = 1
	for f := range d.fields(message, number) {
		if d.last(f.bytes, 1).value == severityError {
			d.err = fmt.Errorf("the provider reports an error: %.200s: %.400s", d.last(f.bytes, 2).bytes, d.last(f.bytes, 3).bytes)
		}
	}
}

func (d *decoder) schemaEntry(entry []byte) schema {
	message := d.last(entry, 2).bytes
	return schema{Version: d.last(message, 1).value, Block: new(d.block(d.last(message, 2).bytes))}
}

func (d *decoder) identityEntry(entry []byte) schema {
	message := d.last(entry, 2).bytes
	typeOnly := func(message []byte) attribute { return attribute{Type: d.last(message, 2).bytes} }
	return schema{Version: d.last(message, 1).value, Attributes: byName(d, message, 2, typeOnly)}
}

func (d *decoder) block(message []byte) object {
	return object{Attributes: byName(d, message, 2, d.attribute), Blocks: byName(d, message, 3, d.nestedBlock)}
}

func (d *decoder) nestedBlock(message []byte) nestedBlock {
	return nestedBlock{Nesting: d.nesting(message), Block: d.block(d.last(message, 2).bytes)}
}

func (d *decoder) attribute(message []byte) attribute {
	a := attribute{Type: d.last(message, 2).bytes, Sensitive: d.last(message, 7).value != 0}
	if d.protocol == 5 {
		a.WriteOnly = d.last(message, 10).value != 0
		return a
	}
	a.WriteOnly = d.last(message, 11).value != 0
	for f := range d.fields(message, 10) {
		a.Nested = &object{Attributes: byName(d, f.bytes, 1, d.attribute), Nesting: d.nesting(f.bytes)}
	}
	return a
}

// nesting passes an unknown mode on. The cache refuses it, with an error that names the attribute.
func (d *decoder) nesting(message []byte) string {
	modes := []string{"invalid", "single", "list", "set", "map", "group", "unknown"}
	return modes[min(d.last(message, 3).value, uint64(len(modes)-1))]
}
