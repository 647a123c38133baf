package schemacache

import (
	"context"
	"fmt"
	"path"
)

// Delete takes a provider version out of the cache, even a damaged one. It can then be imported again,
// with any schema. The address may be short. If the version is not cached, the error matches [ErrNotCached].
//
// Delete frees no space. It only stores a mark, because other versions may share the version's objects, and
// a render may be reading them.
func (c *Cache) Delete(ctx context.Context, provider, version string) error {
	pins := Pins{}
	provider, err := pins.add(provider, version)
	if err != nil {
		return err
	}
	version = pins[provider]
	for marked := 0; ; {
		names, err := c.listWithTombstones(ctx, namePrefix(path.Base(provider)))
		current := find(names, provider, version)
		switch {
		case err != nil:
			return err
		case marked == 0 && !current.isCached():
			return fmt.Errorf("%s %s: %w", provider, version, ErrNotCached)
		case marked != 0 && (current.isTombstone() || current.generation != marked):
			return nil
		}
		// This is repeated if another process has stored an index of the mark's own generation, and that has won.
		marked = current.generation + 1
		if err := c.store.Put(ctx, newIndexName(provider, version, marked, tombstone).key, nil); err != nil {
			return fmt.Errorf("deleting the schema of %s %s: %w", provider, version, err)
		}
	}
}
