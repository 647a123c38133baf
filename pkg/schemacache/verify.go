package schemacache

import "context"

// Verify reads every cached schema from the store, and returns a [*DamageError] for each provider version
// that is damaged. err is a failure of the store itself.
func (c *Cache) Verify(ctx context.Context) (damage []error, err error) {
	names, err := c.list(ctx, indexPrefix)
	if err != nil {
		return nil, err
	}
	// The cache's own memory could hide damage that happened after an index was read.
	uncached, verified := New(c.store, Options{MaxBytes: 1}), map[digest]bool{}
	for _, name := range names {
		if err := uncached.verify(ctx, name, verified); isDamage(err) {
			damage = append(damage, err)
		} else if err != nil {
			return nil, err
		}
	}
	return damage, nil
}

// verify stops at the first of a version's objects that cannot be read.
func (c *Cache) verify(ctx context.Context, name indexName, verified map[digest]bool) error {
	x, err := c.index(ctx, name)
	if err != nil {
		return err
	}
	for _, p := range x.all() {
		if verified[p.pack] {
			continue
		}
		object, err := c.store.Get(ctx, packKey(p.pack))
		if err == nil && digestOf(object) != p.pack {
			err = errDamaged
		}
		if err != nil {
			return name.readError(packKey(p.pack), err)
		}
		verified[p.pack] = true
	}
	return nil
}
