package jsonstate

import (
	"context"
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/internal/value"
)

// Secrets is what one state marks as sensitive, for hiding the same in another version of that state.
// It holds the secret strings, and keeps no reference to the state.
type Secrets struct {
	strings *secrets.Set
	// paths has the sensitive_attributes of each address's objects, and outputs the names of the sensitive outputs.
	paths   map[string][]scan.Value
	outputs map[string]bool
}

// loadSensitiveNames learns what any release calls sensitive, which may be more than the one that was chosen does.
func (j *job) loadSensitiveNames(ctx context.Context) error {
	for _, p := range j.providers {
		for _, g := range p.groups {
			names, added := new(schema.SensitiveNames), map[schema.ID]bool{}
			for release := range p.releases {
				v, err := p.variant(ctx, g, release)
				if err != nil {
					return err
				}
				if added[v.ids[0]] {
					continue
				}
				if err := v.load(ctx, g); err != nil {
					return err
				}
				added[v.ids[0]] = true
				names.Add(v.attributes.Type)
			}
			if len(added) > 1 && len(names.Fields) > 0 {
				g.sensitiveNames = names
			}
		}
	}
	return nil
}

// decodeThoroughly is decode with every mark that the state or any of its provider's schemas has.
func (j *job) decodeThoroughly(i *statefile.Instance) {
	j.decode(i, true)
	j.tree.MarkSensitiveNames(j.results[i.Number].group.sensitiveNames)
}

// collectStrings gathers the state's secrets, which must all be known before anything is written.
func (j *job) collectStrings() *secrets.Set {
	found := new(secrets.Collector)
	for _, output := range slices.Concat(j.state.Outputs, j.state.ChildOutputs) {
		j.tree.Decode(value.Input{JSON: output.Value}, output.Type)
		if output.Sensitive {
			j.tree.MarkAll(secrets.State)
		}
		j.tree.MarkNamed(output.Name, found)
		j.tree.Collect(found, &j.search)
	}
	// A search that stopped early would leave secrets in the output, so no context can end it.
	_ = j.forEachInstance(context.Background(), func(j *job, i *statefile.Instance) {
		j.decodeThoroughly(i)
		j.unmarkPlainParameters(i, found)
		j.tree.MarkNamed("", found)
		j.tree.Collect(found, &j.search)
	})
	return found.Set()
}

// unmarkPlainParameters keeps the values of unencrypted SSM parameters from being looked for elsewhere.
// The AWS provider marks them all, and they are often a region or an ID.
func (j *job) unmarkPlainParameters(i *statefile.Instance, found *secrets.Collector) {
	var plural string
	switch i.Type {
	case "aws_ssm_parameter":
	case "aws_ssm_parameters_by_path":
		plural = "s"
	default:
		return
	}
	types, values := j.tree.Strings("type"+plural), j.tree.Strings("value"+plural)
	if len(types) != len(values) {
		return
	}
	j.tree.Unmark("value" + plural)
	for n, text := range values {
		switch {
		case types[n] != "String" && types[n] != "StringList":
			found.Add([]byte(text))
			secrets.AddNamedFields([]byte(text), found)
		case i.Data:
			// What a data source reads passes its mark to whatever uses it. A mark on what a resource writes
			// came from somewhere else, and may mean that it is a secret after all.
			found.Exempt([]byte(text))
			for element := range strings.SplitSeq(text, ",") {
				found.Exempt([]byte(element))
			}
		}
	}
}

// newSecrets adds to a state's secret strings the places that it marks.
func (j *job) newSecrets(found *secrets.Set) *Secrets {
	s := &Secrets{strings: found, paths: map[string][]scan.Value{}, outputs: map[string]bool{}}
	for _, output := range j.state.Outputs {
		if output.Sensitive {
			s.outputs[output.Name] = true
		}
	}
	// Most instances of a type have the same paths.
	parsed := map[string]scan.Value{}
	var text []byte
	for _, i := range j.state.Instances {
		if i.SensitivePaths.Len() == 0 {
			continue
		}
		text = i.SensitivePaths.AppendCompact(text[:0])
		if _, known := parsed[string(text)]; !known {
			parsed[string(text)], _ = scan.Parse(slices.Clone(text)) // The text was written from a parsed value.
		}
		address := i.FullAddress()
		s.paths[address] = append(s.paths[address], parsed[string(text)])
	}
	return s
}
