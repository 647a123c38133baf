package statefile

import (
	"math"
	"strconv"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/flatmap"
	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

// parseFormat4 reads format 4, which Terraform has written since 0.12.
func (p *parser) parseFormat4(root scan.Value) error {
	var f fieldReader
	for name, v := range f.ofKind("outputs", root.Get("outputs"), scan.Object).Members() {
		if err := p.parseOutput(name.String(), v); err != nil {
			return err
		}
	}
	for v := range f.ofKind("resources", root.Get("resources"), scan.Array).Elements() {
		if err := p.parseResource(v); err != nil {
			return err
		}
	}
	if err := p.parseChecks(f.ofKind("check_results", root.Get("check_results"), scan.Array)); err != nil {
		return err
	}
	return f.err("the state")
}

func (p *parser) parseOutput(name string, v scan.Value) error {
	var f fieldReader
	t, err := schema.ParseType(v.Get("type"))
	f.check("type", err == nil)
	f.check("value", v.Get("value").Kind() != scan.Absent)
	p.outputs[name] = Output{
		Name: name, Value: v.Get("value"), Type: t,
		Sensitive:  f.boolean("sensitive", v.Get("sensitive")),
		Deprecated: f.text("deprecated", v.Get("deprecated")),
	}
	return f.err("output." + name)
}

func (p *parser) parseResource(v scan.Value) error {
	var f fieldReader
	var module, mode, provider, instances scan.Value
	var typeName, name string
	for key, member := range v.Members() {
		switch string(key.Bytes()) {
		case "module":
			module = member
			f.check("module", member.Unset() || member.Kind().IsString())
		case "mode":
			mode = member
		case "type":
			typeName = f.text("type", member)
		case "name":
			name = f.text("name", member)
		case "provider":
			provider = member
		case "instances":
			instances = f.ofKind("instances", member, scan.Array)
		}
	}
	m, err := p.moduleNamed(module.Bytes())
	if err != nil {
		return err
	}
	r, err := p.resource(m, string(mode.Bytes()) == "data", typeName, name)
	if err != nil {
		return err
	}
	if !r.Data && string(mode.Bytes()) != "managed" {
		return invalid(`%s: the mode must be "managed" or "data"`, refusal.Name(r.Address))
	}
	for item := range instances.Elements() {
		if err := p.parseInstance(p.instance(m, r, item), item, provider); err != nil {
			return err
		}
	}
	return f.err(r.Address)
}

func (p *parser) moduleNamed(text []byte) (*Module, error) {
	if m := p.modules[string(text)]; m != nil {
		return m, nil
	}
	path, ok := address.Parse(string(text))
	if _, rest := path.CutModule(); !ok || len(rest) > 0 {
		return nil, invalid("the module address %s is not valid", refusal.Name(string(text)))
	}
	m, err := p.module(path)
	p.modules[string(text)] = m
	return m, err
}

func (p *parser) parseInstance(i *Instance, v, provider scan.Value) (err error) {
	var f fieldReader
	var flat scan.Value
	for key, member := range f.ofKind("instances", v, scan.Object).Members() {
		switch string(key.Bytes()) {
		case "index_key":
			i.Key = f.key(member)
		case "status":
			status := f.text("status", member)
			i.Tainted = status == "tainted"
			f.check("status", i.Tainted || status == "")
		case "deposed":
			i.Deposed = f.text("deposed", member)
			f.check("deposed", len(i.Deposed) == 8 || i.Deposed == "")
		case "provider":
			// OpenTofu writes it here when the provider has for_each.
			if len(member.Bytes()) > 0 {
				provider = member
			}
		case "schema_version":
			i.SchemaVersion = f.unsigned("schema_version", member)
		case "attributes":
			i.Attributes = f.ofKind("attributes", member, scan.Object)
		case "attributes_flat":
			flat = member
		case "identity_schema_version":
			i.IdentityVersion = f.unsigned("identity_schema_version", member)
		case "identity":
			i.Identity = f.ofKind("identity", member, scan.Object)
		case "sensitive_attributes":
			i.SensitivePaths = f.paths(member)
		case "dependencies":
			i.Dependencies = f.texts("dependencies", member)
		}
	}
	if i.Attributes.Kind() == scan.Absent && !flat.Unset() {
		i.Flat = flatmap.New(f.flat("attributes_flat", flat), 4)
	}
	if f.firstInvalid != "" {
		return f.err(i.FullAddress())
	}
	i.Provider, err = p.provider(i.Resource, provider)
	return err
}

func (f *fieldReader) key(v scan.Value) address.Key {
	if v.Kind().IsString() {
		return address.Key{Kind: address.StringKey, String: v.String()}
	}
	if f.ofKind("index_key", v, scan.Number).Kind() != scan.Number {
		return address.Key{}
	}
	// Terraform reads the key as a float, and cuts off any fraction.
	n, err := strconv.ParseFloat(string(v.Text()), 64)
	f.check("index_key", err == nil && math.Abs(n) < math.MaxInt64)
	return address.Key{Kind: address.IntKey, Int: int64(n)}
}

// paths checks the form of sensitive paths. One that cannot be read would leave a secret unmarked.
func (f *fieldReader) paths(v scan.Value) scan.Value {
	const name = "sensitive_attributes"
	for path := range f.ofKind(name, v, scan.Array).Elements() {
		for step := range f.ofKind(name, path, scan.Array).Elements() {
			switch key := step.Get("value"); string(step.Get("type").Bytes()) {
			case "get_attr":
				f.check(name, key.Kind().IsString())
			case "index":
				_, err := schema.ParseType(key.Get("type"))
				f.check(name, key.Kind() == scan.Null || err == nil && key.Get("value").Kind() != scan.Absent)
			default:
				f.check(name, false)
			}
		}
	}
	return v
}
