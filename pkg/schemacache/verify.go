package schemacache

import (
	"context"
	"errors"
	"io/fs"
)

// Verify reads every cached schema from the store, and returns an error for each provider version
// that is damaged. err is a failure of the store itself.
func (c *Cache) Verify(ctx context.Context) (damage []error, err error) {
	names, err := c.list(ctx, indexPrefix)
	if err != nil {
		return nil, err
	}
	sound := map[digest]bool{}
	for _, name := range names {
		key, err := c.verify(ctx, name, sound)
		switch {
		case errors.Is(err, errDamaged), errors.Is(err, fs.ErrNotExist):
			damage = append(damage, name.readError(key, err))
		case err != nil:
			return nil, name.readError(key, err)
		}
	}
	return damage, nil
}

// verify returns the key of the first of a version's objects that cannot be read.
func (c *Cache) verify(ctx context.Context, name indexName, sound map[digest]bool) (key string, err error) {
	object, err := c.store.Get(ctx, name.key)
	if err != nil {
		return name.key, err
	}
	x, err := parseIndex(object)
	if err != nil {
		return name.key, err
	}
	for _, p := range x.all() {
		if sound[p.pack] {
			continue
		}
		if object, err = c.store.Get(ctx, packKey(p.pack)); err == nil && digestOf(object) != p.pack {
			err = errDamaged
		}
		if err != nil {
			return packKey(p.pack), err
		}
		sound[p.pack] = true
	}
	return "", nil
}
