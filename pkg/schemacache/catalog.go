package schemacache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/internal/schema"
)

// catalog is the cache as one render sees it. It keeps the packs that it has read, so that a small
// memory bound cannot make a render read an object twice.
type catalog struct {
	cache *Cache
	pins  Pins
	packs map[digest][]byte
}

// Releases lists the store every time, which is how imports by other processes are seen at once.
func (c *catalog) Releases(ctx context.Context, name string) ([]schema.Release, error) {
	names, err := c.cache.list(ctx, namePrefix(name))
	return c.releases(names), err
}

func (c *catalog) releases(names []indexName) []schema.Release {
	// Whoever made a run chose its schemas, so they must not decide what is hidden in another state.
	names = slices.DeleteFunc(slices.Clone(names), func(n indexName) bool {
		return strings.HasPrefix(n.version, UnversionedPrefix) && c.pins[n.provider] != n.version
	})
	releases := make([]schema.Release, len(names))
	for i, name := range names {
		releases[i] = schema.Release{Provider: name.provider, Version: name.version, Contents: &release{catalog: c, name: name}}
	}
	return releases
}

// release reads its index on first use.
type release struct {
	*catalog
	name  indexName
	index *index
}

func (r *release) open(ctx context.Context) (err error) {
	if r.index == nil {
		r.index, err = r.cache.index(ctx, r.name)
	}
	return err
}

func (r *release) Source(ctx context.Context) (string, error) {
	if err := r.open(ctx); err != nil {
		return "", err
	}
	return r.index.source, nil
}

func (r *release) ID(ctx context.Context, name schema.Name) (schema.ID, error) {
	if err := r.open(ctx); err != nil {
		return schema.ID{}, err
	}
	return r.index.find(hashName(name)).id, nil
}

// compiledSize is about how many times larger a schema is in memory than its record.
const compiledSize = 8

func (r *release) Load(ctx context.Context, name schema.Name) (*schema.Schema, error) {
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	p := r.index.find(hashName(name))
	loaded, err := r.cache.memory.load(ctx, string(p.id[:]), func() (any, int, error) {
		pack, err := r.pack(ctx, p.pack)
		if err != nil {
			return nil, 0, err
		}
		record, _, _ := cutSized(pack[min(uint64(p.offset), uint64(len(pack))):])
		s, err := schema.Record(record).Schema()
		if err != nil {
			return nil, 0, errDamaged
		}
		return s, compiledSize * len(record), nil
	})
	if err != nil {
		return nil, r.name.readError(packKey(p.pack), err)
	}
	return loaded.(*schema.Schema), nil
}

func (c *catalog) pack(ctx context.Context, d digest) (_ []byte, err error) {
	if c.packs[d] == nil {
		c.packs[d], err = fetch(ctx, c.cache, packKey(d), func(object []byte) ([]byte, error) { return verifyChecksum(object, packMagic) })
	}
	return c.packs[d], err
}

func (c *Cache) index(ctx context.Context, name indexName) (*index, error) {
	x, err := fetch(ctx, c, name.key, parseIndex)
	if err != nil {
		return nil, name.readError(name.key, err)
	}
	return x, nil
}

// fetch returns a stored object, parsed, from memory if it can.
func fetch[T any](ctx context.Context, c *Cache, key string, parse func([]byte) (T, error)) (T, error) {
	loaded, err := c.memory.load(ctx, key, func() (any, int, error) {
		object, err := c.store.Get(ctx, key)
		if err != nil {
			return nil, 0, err
		}
		parsed, err := parse(object)
		return parsed, cap(object), err
	})
	parsed, _ := loaded.(T)
	return parsed, err
}

// DamageError means that a stored object of a cached provider version is missing or corrupt.
type DamageError struct {
	Provider, Version string
	// IndexPrefix starts the keys of the version's indexes. Deleting those removes it from the cache.
	IndexPrefix string

	key   string
	cause error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("the cached schema of %s %s cannot be read from %s: %v; import it again with --replace", e.Provider, e.Version, e.key, e.cause)
}

func (e *DamageError) Unwrap() error { return e.cause }

func isDamage(err error) bool { return errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) }

func (n indexName) readError(key string, err error) error {
	if isDamage(err) {
		prefix, _, _ := strings.Cut(n.key, "_")
		return &DamageError{Provider: n.provider, Version: n.version, IndexPrefix: prefix + "_", key: key, cause: err}
	}
	return fmt.Errorf("reading the cached schema of %s %s: %w", n.provider, n.version, err)
}
