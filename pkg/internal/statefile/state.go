// Package statefile reads the outline of a raw state in any format from 1 to 4: its modules,
// resources, outputs and checks. Attribute values are left for a schema to decode.
package statefile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/flatmap"
	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

// State is a raw state, with everything in the order that the JSON state lists it.
type State struct {
	TerraformVersion string
	// Empty is set if there is no output and no resource, not even one without instances.
	Empty   bool
	Outputs []Output
	// ChildOutputs is the outputs of child modules, which only formats 1 to 3 store. They are never
	// rendered, but redaction needs their secrets.
	ChildOutputs []Output
	Root         *Module
	// Instances is every module's instances.
	Instances []*Instance
	Checks    []Check
}

// Module is one instance of a module.
type Module struct {
	Address   string
	Instances []*Instance
	Children  []*Module
}

// Resource is what a resource's instances share.
type Resource struct {
	// Address includes the module, and no key.
	Address    string
	Data       bool
	Type, Name string
}

// Instance is one current or deposed object.
type Instance struct {
	*Resource
	// Number is its position in State.Instances.
	Number int
	// Size is about how many bytes it takes in the state.
	Size          int
	Key           address.Key
	Deposed       string
	Tainted       bool
	Provider      *address.Provider
	SchemaVersion uint64
	// Attributes is an object, null or absent. Flat is set only if it is absent.
	Attributes      scan.Value
	Flat            *flatmap.Map
	IdentityVersion uint64
	Identity        scan.Value
	// SensitivePaths is an array of paths or unset, and Dependencies an array of strings or unset.
	SensitivePaths, Dependencies scan.Value
}

// FullAddress returns the instance's address, with its key.
func (i *Instance) FullAddress() string {
	return string(i.Key.Append(append(make([]byte, 0, 128), i.Address...)))
}

// Output is an output of the root module.
type Output struct {
	Name       string
	Value      scan.Value
	Type       *schema.Type
	Sensitive  bool
	Deprecated string
}

func invalid(format string, args ...any) error { return refusal.New(refusal.Invalid, format, args...) }

// Parse reads a raw state, and keeps a reference to text. Its errors are refusals.
func Parse(text []byte) (*State, error) {
	root, err := scan.ParseFile(text)
	if err != nil {
		return nil, err
	}
	format, err := formatOf(root)
	if err != nil {
		return nil, err
	}
	p := parser{
		state:         &State{Empty: true, Root: &Module{}},
		outputs:       map[string]Output{},
		providers:     map[string]*address.Provider{},
		addressBudget: baseAddressBudget + addressBudgetPerByte*int64(len(text)),
	}
	p.modules = map[string]*Module{"": p.state.Root}
	if err := p.terraformVersion(root); err != nil {
		return nil, err
	}
	if format == 4 {
		err = p.parseFormat4(root)
	} else {
		err = p.parseLegacy(root, format)
	}
	if err != nil {
		return nil, err
	}
	p.state.Outputs = sortedByKey(p.outputs)
	p.state.Empty = p.state.Empty && len(p.outputs) == 0
	if err := p.sortAndNumber(p.state.Root); err != nil {
		return nil, err
	}
	return p.state, expandRemoteStates(p.state.Instances)
}

func sortedByKey[V any](m map[string]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

type parser struct {
	state   *State
	outputs map[string]Output
	// modules and providers are keyed by the text in the state, which many resources repeat.
	modules   map[string]*Module
	providers map[string]*address.Provider
	unused    []Instance
	// addressBudget is how many more bytes the full addresses may take.
	addressBudget int64
}

// Every module, resource and instance repeats the address of what holds it, so one long name could
// otherwise fill all memory.
const (
	baseAddressBudget    = 32 << 20
	addressBudgetPerByte = 4
)

func (p *parser) chargeAddress(address string) error {
	p.addressBudget -= int64(len(address))
	if p.addressBudget < 0 {
		return refusal.New(refusal.Limit, "%s: addresses written in full pass the limit of 32 MiB and 4 times the state's size", refusal.Name(address))
	}
	return nil
}

func (p *parser) terraformVersion(root scan.Value) error {
	v := root.Get("terraform_version")
	if v.Unset() || v.Kind().IsString() && len(v.Text()) == 0 {
		return nil
	}
	// The library needs far more time and memory than the text's length.
	const longest = 256
	text := v.String()
	parsed, err := version.NewVersion(text[:min(len(text), longest)])
	if err != nil || len(text) > longest {
		return invalid("the state's \"terraform_version\" is not a version")
	}
	p.state.TerraformVersion = parsed.String()
	return nil
}

// module returns the module at a path, adding it and those above it as needed.
func (p *parser) module(path address.Path) (*Module, error) {
	if len(path) > 2*scan.MaxDepth {
		return nil, refusal.New(refusal.Limit, "modules are nested past the limit of %d levels", scan.MaxDepth)
	}
	text := path.String()
	if m := p.modules[text]; m != nil {
		return m, nil
	}
	if err := p.chargeAddress(text); err != nil {
		return nil, err
	}
	parent, err := p.module(path[:len(path)-2])
	if err != nil {
		return nil, err
	}
	m := &Module{Address: text}
	p.modules[text], parent.Children = m, append(parent.Children, m)
	return m, nil
}

func (p *parser) resource(m *Module, data bool, typeName, name string) (*Resource, error) {
	p.state.Empty = false
	dot, mode := "", ""
	if m.Address != "" {
		dot = "."
	}
	if data {
		mode = "data."
	}
	r := &Resource{Address: m.Address + dot + mode + typeName + "." + name, Data: data, Type: typeName, Name: name}
	return r, p.chargeAddress(r.Address)
}

// instance adds an instance to a module. Instances are allocated in batches, to reduce garbage collection.
func (p *parser) instance(m *Module, r *Resource, stored scan.Value) *Instance {
	if len(p.unused) == 0 {
		p.unused = make([]Instance, 64)
	}
	i := &p.unused[0]
	i.Resource, p.unused, m.Instances = r, p.unused[1:], append(m.Instances, i)
	i.Size = stored.Size()
	return i
}

// provider reads a provider's address. If it is blank, the prefix of the resource's type names the provider.
func (p *parser) provider(r *Resource, v scan.Value) (*address.Provider, error) {
	text := v.Bytes()
	if len(text) == 0 && (v.Unset() || v.Kind().IsString()) {
		name, _, _ := strings.Cut(r.Type, "_")
		text = []byte("provider." + name)
	}
	if known := p.providers[string(text)]; known != nil {
		return known, nil
	}
	provider, ok := address.ParseProvider(string(text))
	if !ok {
		return nil, invalid("%s: the provider address %s is not valid", refusal.Name(r.Address), refusal.Name(string(text)))
	}
	p.providers[string(text)] = &provider
	return &provider, nil
}

// sortAndNumber sorts a module and those beneath it, and numbers their instances.
func (p *parser) sortAndNumber(m *Module) error {
	slices.SortFunc(m.Instances, compareInstances)
	for n, i := range m.Instances {
		if n > 0 && compareInstances(m.Instances[n-1], i) == 0 {
			return invalid("%s appears twice in the state; remove one of the two", refusal.Name(i.FullAddress()))
		}
		if err := p.chargeAddress(i.Address); err != nil {
			return err
		}
		i.Number, p.state.Instances = len(p.state.Instances), append(p.state.Instances, i)
	}
	slices.SortFunc(m.Children, func(a, b *Module) int { return strings.Compare(a.Address, b.Address) })
	for _, child := range m.Children {
		if err := p.sortAndNumber(child); err != nil {
			return err
		}
	}
	return nil
}

func compareInstances(a, b *Instance) int {
	if a.Data != b.Data {
		if a.Data {
			return -1
		}
		return 1
	}
	if a.Resource != b.Resource {
		if order := cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.Name, b.Name)); order != 0 {
			return order
		}
	}
	return cmp.Or(a.Key.Compare(b.Key), strings.Compare(a.Deposed, b.Deposed))
}
