package schemacache

import (
	"context"
	"path"
	"slices"

	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Snapshot is what the cache held at one moment. It is safe for many goroutines.
type Snapshot struct {
	// Revisions is what [Cache.Revisions] gives for all providers.
	Revisions []Revision
	// Superseding has a revision for each version that has been replaced or deleted.
	Superseding []Revision

	cache  *Cache
	byName map[string][]indexName
}

// Snapshot lists the store once, and reads nothing.
func (c *Cache) Snapshot(ctx context.Context) (Snapshot, error) {
	names, err := c.listWithTombstones(ctx, indexPrefix)
	superseding := slices.DeleteFunc(revisionsOf(names), func(r Revision) bool { return !r.Supersedes })
	names = slices.DeleteFunc(names, indexName.isTombstone)
	s := Snapshot{Revisions: revisionsOf(names), Superseding: superseding, cache: c, byName: map[string][]indexName{}}
	for _, name := range names {
		s.byName[path.Base(name.provider)] = append(s.byName[path.Base(name.provider)], name)
	}
	return s, err
}

// Holds is [jsonstate.Basis.Holds] with these schemas.
func (s Snapshot) Holds(ctx context.Context, b jsonstate.Basis) (bool, error) {
	return b.Holds(ctx, listedCatalog{s, b.Pins})
}

// Refresh is [jsonstate.Origin.Refresh] with these schemas.
func (s Snapshot) Refresh(ctx context.Context, o *jsonstate.Origin) error {
	return o.Refresh(ctx, listedCatalog{s, o.Pins})
}

// listedCatalog offers what a render with some pins would have had at the time of a snapshot.
type listedCatalog struct {
	Snapshot
	pins Pins
}

func (c listedCatalog) Releases(_ context.Context, name string) ([]schema.Release, error) {
	return c.cache.catalog(c.pins).releases(c.byName[name]), nil
}
