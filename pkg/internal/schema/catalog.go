package schema

import (
	"context"
	"sync"
)

// Role says what a Schema describes. The letters are part of the stored format.
type Role byte

// The roles.
const (
	Managed  Role = 'r'
	Data     Role = 'd'
	Identity Role = 'i'
)

// Name names a Schema within a provider version.
type Name struct {
	Role Role
	Type string
}

// Catalog is the schemas that a render may choose from.
type Catalog interface {
	// Releases returns every version of every provider whose address ends in a name, such as
	// "aws". The newest comes first.
	Releases(ctx context.Context, name string) ([]Release, error)
}

// Release is one version of one provider.
type Release struct {
	Provider string
	// Version is empty if the caller supplied the schemas directly. They then count as pinned.
	Version string
	Contents
}

// Contents is a release's schemas. A render asks only for those that its state uses.
type Contents interface {
	// ID identifies a schema without loading it. It is zero if the release has no such schema.
	ID(ctx context.Context, name Name) (ID, error)
	// Load returns a schema whose ID is not zero.
	Load(ctx context.Context, name Name) (*Schema, error)
	// Source says where the release came from.
	Source(ctx context.Context) (string, error)
}

// Records is one provider's schemas, in memory.
type Records map[Name]Record

// ID implements Contents.
func (r Records) ID(_ context.Context, name Name) (ID, error) {
	if record, ok := r[name]; ok {
		return record.ID(), nil
	}
	return ID{}, nil
}

// Load implements Contents.
func (r Records) Load(_ context.Context, name Name) (*Schema, error) { return r[name].Schema() }

// Source implements Contents.
func (r Records) Source(context.Context) (string, error) { return "", nil }

// Builtin returns the schemas of the provider that is part of Terraform 1.15.
var Builtin = sync.OnceValue(func() Records {
	record := func(text []string, dynamic ...string) Record {
		var fields []Field
		for _, name := range text {
			fields = append(fields, Field{Name: name, Type: Leaf(String)})
		}
		for _, name := range dynamic {
			fields = append(fields, Field{Name: name, Type: Leaf(Dynamic)})
		}
		return Schema{Type: Structure(Object, fields)}.Record()
	}
	return Records{
		{Managed, "terraform_data"}:      record([]string{"id"}, "input", "output", "triggers_replace"),
		{Identity, "terraform_data"}:     record([]string{"id"}),
		{Data, "terraform_remote_state"}: record([]string{"backend", "workspace"}, "config", "defaults", "outputs"),
	}
})
