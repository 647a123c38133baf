package fleet

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// service lists the resources of one service, with the attributes that are set. A fleet is many
// services. Text between two tildes is a placeholder: see values.append.
//
//go:embed service.json
var service []byte

// template holds text and the names of placeholders by turns.
type template []string

func (t template) fill(out []byte, v *values) []byte {
	for i, part := range t {
		if i%2 == 0 {
			out = append(out, part...)
		} else {
			out = v.append(out, part)
		}
	}
	return out
}

type resource struct {
	head, instance template
	count          int
}

type description struct {
	Module, Mode, Type, Name string
	Count                    int
	Attributes, Identity     map[string]any
	Dependencies             []string
}

type block struct {
	Attributes map[string]struct {
		Type      any
		Sensitive bool
	}
	BlockTypes map[string]struct {
		NestingMode string `json:"nesting_mode"`
		Block       block
	} `json:"block_types"`
}

type typeSchema struct {
	Version int
	Block   block
}

var resources = sync.OnceValue(func() []resource {
	var dump struct {
		Providers map[string]struct {
			Managed map[string]typeSchema `json:"resource_schemas"`
			Data    map[string]typeSchema `json:"data_source_schemas"`
		} `json:"provider_schemas"`
	}
	var descriptions []description
	must(json.Unmarshal(Schemas(), &dump))
	must(json.Unmarshal(service, &descriptions))
	all := make([]resource, len(descriptions))
	for i, d := range descriptions {
		types := dump.Providers[Provider].Managed
		if d.Mode == "data" {
			types = dump.Providers[Provider].Data
		}
		all[i] = d.compile(types[d.Type])
	}
	return all
})

func must(err error) {
	if err != nil {
		panic(fmt.Sprintf("fleet: an embedded file is damaged: %v", err))
	}
}

const head = `
    {
      "module": "module.service[\"~service~\"]%s",
      "mode": %q,
      "type": %q,
      "name": %q,
      "provider": "provider[\"` + Provider + `\"]",
      "instances": [`

func (d description) compile(schema typeSchema) resource {
	type step struct {
		Type  string `json:"type"`
		Value string `json:"value"`
	}
	instance := struct {
		IndexKey        string         `json:"index_key,omitempty"`
		SchemaVersion   int            `json:"schema_version"`
		Attributes      map[string]any `json:"attributes"`
		Sensitive       [][]step       `json:"sensitive_attributes"`
		IdentityVersion int            `json:"identity_schema_version"`
		Identity        map[string]any `json:"identity,omitempty"`
		Private         []byte         `json:"private,omitempty"`
		Dependencies    []string       `json:"dependencies,omitempty"`
	}{
		SchemaVersion: schema.Version, Attributes: schema.Block.complete(d.Attributes), Sensitive: [][]step{},
		Identity: d.Identity, Dependencies: d.Dependencies,
	}
	if d.Count > 1 {
		instance.IndexKey = "~key~"
	}
	if d.Mode == "managed" {
		instance.Private = fmt.Appendf(nil, `{"schema_version":"%d"}`, schema.Version)
	}
	for _, name := range slices.Sorted(maps.Keys(schema.Block.Attributes)) {
		if schema.Block.Attributes[name].Sensitive {
			instance.Sensitive = append(instance.Sensitive, []step{{Type: "get_attr", Value: name}})
		}
	}
	const indent = "        "
	text, err := json.MarshalIndent(instance, indent, "  ")
	must(err)
	numbered := strings.Replace(string(text), `"index_key": "~key~"`, `"index_key": ~key~`, 1)
	return resource{
		head:     strings.Split(fmt.Sprintf(head, d.Module, d.Mode, d.Type, d.Name), "~"),
		instance: strings.Split("\n"+indent+numbered, "~"),
		count:    d.Count,
	}
}

// complete adds what a provider stores for the attributes and blocks that are not set.
func (b block) complete(set map[string]any) map[string]any {
	for name, attribute := range b.Attributes {
		if _, ok := set[name]; ok {
			continue
		}
		set[name] = nil
		if !attribute.Sensitive {
			set[name] = map[string]any{"string": "", "bool": false}[fmt.Sprint(attribute.Type)]
		}
	}
	for name, nested := range b.BlockTypes {
		items, _ := set[name].([]any)
		for _, item := range items {
			nested.Block.complete(item.(map[string]any))
		}
		if set[name] = append([]any{}, items...); nested.NestingMode == "single" {
			set[name] = nil
		}
	}
	return set
}
