package statefile

import (
	"maps"
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/scan"
)

// Check is the result of the conditions on one resource, output, variable or check block.
type Check struct {
	// Kind is as the JSON state names it. Mode and Type are set for a resource.
	Kind, Mode, Type, Name string
	Address, Module        string
	Status                 string
	Objects                []CheckObject
}

// CheckObject is the result for one instance.
type CheckObject struct {
	Address, Module string
	Key             address.Key
	Status          string
	Messages        []string
}

func (p *parser) checks(results scan.Value) error {
	var f fields
	checks := map[string]Check{}
	for v := range results.Elements() {
		kind := f.text("object_kind", v.Get("object_kind"))
		c := Check{Kind: kind, Status: checkStatus(v)}
		switch kind {
		case "output":
			c.Kind = "output_value"
		case "resource", "check", "var":
		default:
			// Terraform skips the kinds that later releases add.
			continue
		}
		config, ok := parseCheckable(kind, v.Get("config_addr"))
		f.check("config_addr", ok)
		c.Address, c.Module, c.Mode, c.Type, c.Name = config.address, config.module, config.mode, config.typeName, config.name.Name
		objects := map[string]CheckObject{}
		for item := range f.ofKind("objects", v.Get("objects"), scan.Array).Elements() {
			object, ok := parseCheckable(kind, item.Get("object_addr"))
			f.check("object_addr", ok)
			var messages []string
			for message := range f.texts("failure_messages", item.Get("failure_messages")).Elements() {
				messages = append(messages, message.String())
			}
			slices.Sort(messages)
			objects[object.address] = CheckObject{
				Address: object.address, Module: object.module, Key: object.name.Key, Status: checkStatus(item), Messages: messages,
			}
		}
		c.Objects = slices.SortedFunc(maps.Values(objects), func(a, b CheckObject) int { return strings.Compare(a.Address, b.Address) })
		checks[c.Address] = c
	}
	p.state.Checks = slices.SortedFunc(maps.Values(checks), func(a, b Check) int { return strings.Compare(a.Address, b.Address) })
	return f.err("the state's check_results")
}

func checkStatus(v scan.Value) string {
	switch status := v.Get("status").String(); status {
	case "pass", "fail", "error":
		return status
	default:
		return "unknown"
	}
}

type checkable struct {
	address, module, mode, typeName string
	name                            address.Step
}

func parseCheckable(kind string, v scan.Value) (c checkable, ok bool) {
	path, ok := address.Parse(v.String())
	if !ok {
		return c, false
	}
	module, rest := path.CutModule()
	c.address, c.module = path.String(), module.String()
	if kind == "resource" {
		c.mode, c.typeName, c.name, ok = rest.Resource()
		return c, ok
	}
	if len(rest) != 2 || rest[0] != (address.Step{Name: kind}) {
		return c, false
	}
	c.name = rest[1]
	return c, true
}
