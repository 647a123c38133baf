package schema

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/scan"
)

// Dump is the output of `terraform providers schema -json`, by full provider address.
type Dump map[string]Records

// Releases implements Catalog.
func (d Dump) Releases(_ context.Context, name string) ([]Release, error) {
	var releases []Release
	for _, provider := range slices.Sorted(maps.Keys(d)) {
		if path.Base(provider) == name {
			releases = append(releases, Release{Provider: provider, Contents: d[provider]})
		}
	}
	return releases, nil
}

// ParseDump compiles every resource, data source and identity schema in a dump. A provider that
// Terraform 0.12 named by its type alone is taken to be HashiCorp's.
func ParseDump(text []byte) (Dump, error) {
	root, err := scan.ParseFile(text)
	if err != nil {
		return nil, err
	}
	providers := root.Get("provider_schemas")
	if providers.Kind() != scan.Object || providers.Len() == 0 {
		return nil, errors.New("the file has no provider schemas; give the output of `terraform providers schema -json`, run after `terraform init`")
	}
	if format := root.Get("format_version").String(); format != "" && !strings.HasPrefix(format, "0.") && !strings.HasPrefix(format, "1.") {
		return nil, fmt.Errorf("the schema format %s is newer than this release can read", refusal.Name(format))
	}
	dump := Dump{}
	for name, schemas := range providers.Members() {
		provider, ok := address.Source(name.String())
		if !ok || schemas.Kind() != scan.Object {
			return nil, fmt.Errorf("%s is not a provider with schemas", refusal.Name(name.String()))
		}
		dump[provider], err = parseProvider(schemas)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", provider, err)
		}
	}
	return dump, nil
}

func parseProvider(schemas scan.Value) (Records, error) {
	records := Records{}
	for _, section := range []struct {
		name string
		role Role
	}{{"resource_schemas", Managed}, {"data_source_schemas", Data}, {"resource_identity_schemas", Identity}} {
		types, err := optionalObject(schemas, section.name)
		if err != nil {
			return nil, err
		}
		for name, v := range types.Members() {
			s, err := parseSchema(v, section.role)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", refusal.Name(name.String()), err)
			}
			records[Name{section.role, name.String()}] = s.Record()
		}
	}
	return records, nil
}

func optionalObject(parent scan.Value, name string) (scan.Value, error) {
	v := parent.Get(name)
	if !v.Unset() && v.Kind() != scan.Object {
		return v, fmt.Errorf("%q is not an object", name)
	}
	return v, nil
}

func parseSchema(v scan.Value, role Role) (s Schema, err error) {
	if version := v.Get("version"); !version.Unset() {
		s.Version, err = strconv.ParseUint(string(version.AppendCompact(nil)), 10, 64)
		if err != nil {
			return s, errors.New("the version is not a whole number")
		}
	}
	if role != Identity {
		v = v.Get("block")
	}
	s.Type, err = parseBlock(v)
	return s, err
}

// parseBlock reads a block, a nested attribute type or an identity, which all list attributes alike.
func parseBlock(block scan.Value) (*Type, error) {
	if block.Kind() != scan.Object {
		return nil, errors.New("the block is missing")
	}
	var fields []Field
	for _, section := range []struct {
		name  string
		parse func(scan.Value) (*Type, error)
	}{{"attributes", parseAttribute}, {"block_types", parseNestedBlock}} {
		members, err := optionalObject(block, section.name)
		if err != nil {
			return nil, err
		}
		for name, v := range members.Members() {
			t, err := section.parse(v)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", refusal.Name(name.String()), err)
			}
			// Any value but false or null means sensitive, so that a mistake in an edited dump hides the attribute.
			sensitive := v.Get("sensitive").Kind() > scan.False
			fields = append(fields, Field{Name: AttributeName(name), Type: t, Sensitive: sensitive})
		}
	}
	return Structure(Object, fields), nil
}

func parseAttribute(attribute scan.Value) (*Type, error) {
	if nested := attribute.Get("nested_type"); !nested.Unset() {
		return parseNested(nested.Get("nesting_mode"), nested)
	}
	return ParseType(attribute.Get("type"))
}

func parseNestedBlock(nested scan.Value) (*Type, error) {
	t, err := parseNested(nested.Get("nesting_mode"), nested.Get("block"))
	if err == nil && t.hasDynamic && (t.Kind == List || t.Kind == Map) {
		// Its elements can differ in type, so Terraform stores it as a tuple or an object.
		t = Collection(Dynamic, t.Elem)
	}
	return t, err
}

// parseNested reads a block, and wraps it in the collection that its nesting mode names, if any.
func parseNested(mode, block scan.Value) (*Type, error) {
	object, err := parseBlock(block)
	if err != nil {
		return nil, err
	}
	switch mode.String() {
	case "single", "group":
		return object, nil
	case "list", "set", "map":
		return Collection(kindNamed(mode), object), nil
	default:
		return nil, errors.New("the nesting mode is unknown")
	}
}
