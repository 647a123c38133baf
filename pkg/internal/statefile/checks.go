package statefile

import (
	"slices"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/scan"
)

// CheckResult is the status of the conditions on a resource, output, variable or check block, or on
// one instance of it.
type CheckResult struct {
	Address, Module string
	// Mode and Type are set only for a resource.
	Mode, Type, Name string
	Key              address.Key
	Status           string
	// Messages is set only for an instance.
	Messages []string
}

// Check is the result for one block of the configuration, with the results for its instances.
type Check struct {
	CheckResult
	// Kind is as the JSON state names it.
	Kind    string
	Objects []CheckResult
}

func (p *parser) parseChecks(results scan.Value) error {
	var f fieldReader
	checks := map[string]Check{}
	for v := range results.Elements() {
		kind := f.text("object_kind", v.Get("object_kind"))
		c := Check{Kind: kind}
		switch kind {
		case "output":
			c.Kind = "output_value"
		case "resource", "check", "var":
		default:
			// Terraform skips the kinds that later releases add.
			continue
		}
		c.CheckResult = f.checkResult(kind, "config_addr", v)
		objects := map[string]CheckResult{}
		for item := range f.ofKind("objects", v.Get("objects"), scan.Array).Elements() {
			object := f.checkResult(kind, "object_addr", item)
			for message := range f.texts("failure_messages", item.Get("failure_messages")).Elements() {
				object.Messages = append(object.Messages, message.String())
			}
			slices.Sort(object.Messages)
			objects[object.Address] = object
		}
		c.Objects = sortedByKey(objects)
		checks[c.Address] = c
	}
	p.state.Checks = sortedByKey(checks)
	return f.err("the state's check_results")
}

// checkResult reads v's status, and the address in its member addressName.
func (f *fieldReader) checkResult(kind, addressName string, v scan.Value) CheckResult {
	path, ok := address.Parse(v.Get(addressName).String())
	f.check(addressName, ok)
	module, rest := path.CutModule()
	result := CheckResult{Address: path.String(), Module: module.String(), Status: v.Get("status").String()}
	if !slices.Contains([]string{"pass", "fail", "error"}, result.Status) {
		result.Status = "unknown"
	}
	var name address.Step
	if kind == "resource" {
		result.Mode, result.Type, name, ok = rest.Resource()
	} else if len(rest) == 2 && rest[0] == (address.Step{Name: kind}) {
		name = rest[1]
	} else {
		ok = false
	}
	f.check(addressName, ok)
	result.Name, result.Key = name.Name, name.Key
	return result
}
