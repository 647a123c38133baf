package schema

import (
	"slices"
	"sync"
)

// Builtin returns the schemas of the provider that is part of Terraform. A type has one for each
// generation, starting with that of 0.12 to 1.15.
var Builtin = sync.OnceValue(func() map[Name][]Record {
	fields := func(kind Kind, names ...string) (all []Field) {
		for _, name := range names {
			all = append(all, Field{Name: name, Type: Leaf(kind)})
		}
		return all
	}
	object := func(parts ...[]Field) *Type { return Structure(Object, slices.Concat(parts...)) }
	record := func(parts ...[]Field) Record { return Schema{Type: object(parts...)}.Record() }

	data := slices.Concat(fields(String, "id"), fields(Dynamic, "input", "output", "triggers_replace"))
	store := object(fields(Dynamic, "input", "output", "version"), fields(Bool, "replace", "sensitive"),
		[]Field{{Name: "sensitive_output", Type: Leaf(Dynamic), Sensitive: true}})
	remoteState := slices.Concat(fields(String, "backend", "workspace"), fields(Dynamic, "config", "defaults", "outputs"))
	return map[Name][]Record{
		// Terraform 1.16 adds the block store.
		{Managed, "terraform_data"}:  {record(data), record(data, []Field{{Name: "store", Type: store}})},
		{Identity, "terraform_data"}: {record(fields(String, "id"))},
		// Terraform 0.11 also kept a time as the ID, and an older name for the workspace.
		{Data, "terraform_remote_state"}: {record(remoteState), record(remoteState, fields(String, "environment", "id"))},
	}
})
