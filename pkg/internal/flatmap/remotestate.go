package flatmap

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/statemill/statemill/pkg/internal/scan"
)

// maxInferredDepth bounds the work on one key. Whatever lies deeper keeps its flat keys.
const maxInferredDepth = 32

// inferred is a value whose shape is known only from its flat keys. With no members it is a string.
type inferred struct {
	text    string
	members map[string]inferred
	isList  bool
}

// RemoteState writes the attributes of a terraform_remote_state as Terraform has stored them since 0.12.
// Before that, the other state's outputs were mixed in with the data source's own arguments.
func (m *Map) RemoteState() []byte {
	outputs := inferred{members: inferMembers(m.entries, maxInferredDepth)}
	out := []byte{'{'}
	for _, name := range []string{"backend", "environment", "id", "workspace", "config", "defaults"} {
		v, found := outputs.members[name]
		dynamic := name == "config" || name == "defaults"
		if !found || !dynamic && v.members != nil {
			continue
		}
		delete(outputs.members, name)
		if block, found := v.members["0"]; found && v.isList && len(v.members) == 1 {
			v = block // The arguments were a block.
		}
		if out = append(scan.AppendQuoted(out, name), ':'); dynamic {
			out = append(v.appendDynamic(out), ',')
		} else {
			out = append(v.appendValue(out), ',')
		}
	}
	return append(outputs.appendDynamic(append(out, `"outputs":`...)), '}')
}

// inferMembers reads sorted entries as a map. Its keys may contain dots, so a key ends at a dot only
// where a count says that a list or map starts.
func inferMembers(entries []Entry, depth int) map[string]inferred {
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
	members, nested := map[string]inferred{}, map[string][]Entry{}
	for _, e := range entries {
		name, steps := "", strings.SplitN(e.Key, ".", depth+1)
		for n := 1; n < len(steps) && name == ""; n++ {
			if prefix := strings.Join(steps[:n], "."); isCounted(prefix) {
				name = prefix
			}
		}
		if name == "" {
			members[e.Key] = inferred{text: e.Value}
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
func inferCollection(entries []Entry, depth int) inferred {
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
		return inferred{members: inferMembers(entries, depth)}
	}
	list := inferred{members: map[string]inferred{}, isList: true}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		element, prefix := byIndex[index], strconv.FormatUint(index, 10)
		v := inferred{text: element[0].Value}
		switch {
		case element[0].Key != prefix:
			for n := range element {
				element[n].Key = element[n].Key[len(prefix)+1:]
			}
			v = inferCollection(element, depth-1)
		case len(element) > 1:
			v = inferred{members: inferMembers(element, 0)} // It cannot be both a string and a collection.
		}
		list.members[strconv.Itoa(len(list.members))] = v
	}
	return list
}

func (v inferred) appendDynamic(out []byte) []byte {
	out = v.appendValue(append(out, `{"value":`...))
	return append(v.appendType(append(out, `,"type":`...)), '}')
}

func (v inferred) appendValue(out []byte) []byte {
	if v.members == nil {
		return scan.AppendQuoted(out, v.text)
	}
	return v.appendMembers(out, inferred.appendValue)
}

func (v inferred) appendType(out []byte) []byte {
	switch {
	case v.members == nil:
		return append(out, `"string"`...)
	case v.isList:
		out = append(out, `["tuple",`...)
	default:
		out = append(out, `["object",`...)
	}
	return append(v.appendMembers(out, inferred.appendType), ']')
}

func (v inferred) appendMembers(out []byte, appendMember func(inferred, []byte) []byte) []byte {
	brackets := "{}"
	if v.isList {
		brackets = "[]"
	}
	out = append(out, brackets[0])
	for n, name := range slices.Sorted(maps.Keys(v.members)) {
		if n > 0 {
			out = append(out, ',')
		}
		if v.isList {
			name = strconv.Itoa(n)
		} else {
			out = append(scan.AppendQuoted(out, name), ':')
		}
		out = appendMember(v.members[name], out)
	}
	return append(out, brackets[1])
}
