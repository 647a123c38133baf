package flatmap

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxInferredDepth bounds the work on one key. Whatever lies deeper keeps its flat keys.
const maxInferredDepth = 32

// typed is a dynamic value as a state stores it. The value's shape is known only from its flat keys, so
// it is a string, a []any or a map[string]any.
type typed struct {
	Value any `json:"value"`
	Type  any `json:"type"`
}

// RemoteState writes the attributes of a terraform_remote_state as Terraform has stored them since 0.12.
// Before that, the other state's outputs were mixed in with the data source's own arguments.
func (m *Map) RemoteState() []byte {
	outputs, attributes := inferMembers(m.entries, maxInferredDepth), map[string]any{}
	for name, v := range outputs {
		switch _, isText := v.(string); {
		case name == "config", name == "defaults":
			if blocks, _ := v.([]any); len(blocks) == 1 {
				v = blocks[0] // The arguments were a block.
			}
			attributes[name] = typed{v, typeOf(v)}
			delete(outputs, name)
		case isText && slices.Contains([]string{"backend", "environment", "id", "workspace"}, name):
			attributes[name] = v
			delete(outputs, name)
		}
	}
	attributes["outputs"] = typed{outputs, typeOf(outputs)}
	text, _ := json.Marshal(attributes) // It has only strings, and lists and maps of them.
	return text
}

// inferMembers reads sorted entries as a map. Its keys may contain dots, so a key ends at a dot only
// where a count says that a list or map starts.
func inferMembers(entries []Entry, depth int) map[string]any {
	values := make(map[string]string, len(entries))
	for _, e := range entries {
		values[e.Key] = e.Value
	}
	isCounted := func(name string) bool {
		_, isString := values[name]
		_, isList := values[name+".#"]
		_, isMap := values[name+".%"]
		return !isString && isList != isMap
	}
	members, nested := map[string]any{}, map[string][]Entry{}
	for _, e := range entries {
		name, steps := "", strings.SplitN(e.Key, ".", depth+1)
		for n := 1; n < len(steps) && name == ""; n++ {
			if prefix := strings.Join(steps[:n], "."); isCounted(prefix) {
				name = prefix
			}
		}
		if name == "" {
			members[e.Key] = e.Value
		} else {
			nested[name] = append(nested[name], Entry{e.Key[len(name)+1:], e.Value})
		}
	}
	for name, entries := range nested {
		members[name] = inferCollection(entries, depth-1)
	}
	return members
}

// inferCollection reads the entries beneath a list, a set or a map, with its count among them.
func inferCollection(entries []Entry, depth int) any {
	isList := slices.ContainsFunc(entries, func(e Entry) bool { return e.Key == "#" })
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Key == "#" || e.Key == "%" })
	byIndex := map[uint64][]Entry{}
	for _, e := range entries {
		first, _, _ := strings.Cut(e.Key, ".")
		index, err := strconv.ParseUint(first, 10, 64)
		// Before format 3, the same count served for maps.
		isList = isList && err == nil && first == strconv.FormatUint(index, 10)
		byIndex[index] = append(byIndex[index], e)
	}
	if !isList || depth == 0 {
		return inferMembers(entries, depth)
	}
	list := []any{}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		element, prefix := byIndex[index], strconv.FormatUint(index, 10)
		var v any = element[0].Value
		switch {
		case element[0].Key != prefix:
			for n := range element {
				element[n].Key = element[n].Key[len(prefix)+1:]
			}
			v = inferCollection(element, depth-1)
		case len(element) > 1:
			v = inferMembers(element, 0) // It cannot be both a string and a collection.
		}
		list = append(list, v)
	}
	return list
}

// typeOf returns a value's type in cty's JSON notation.
func typeOf(v any) any {
	switch v := v.(type) {
	case []any:
		types := make([]any, len(v))
		for n, element := range v {
			types[n] = typeOf(element)
		}
		return []any{"tuple", types}
	case map[string]any:
		types := map[string]any{}
		for name, member := range v {
			types[name] = typeOf(member)
		}
		return []any{"object", types}
	default:
		return "string"
	}
}
