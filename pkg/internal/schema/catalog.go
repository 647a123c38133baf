package schema

import (
	"context"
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
