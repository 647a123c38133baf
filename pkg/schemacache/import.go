package schemacache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/schema"
)

// ImportOptions configures an import.
type ImportOptions struct {
	// Pins names the version of each provider in the dump, which does not say.
	Pins Pins
	// Source records where the dump came from.
	Source string
	// Replace allows a different schema for a version that is already cached. It shares nothing
	// with other versions, so it also repairs a version whose objects are damaged.
	Replace bool
	// Unversioned files each provider with no pin under a version made from its content,
	// 0.0.0-run.HASH, which can then be pinned.
	Unversioned bool
}

// neighbours is how many versions on each side an import shares records with. A type keeps one
// form through a run of versions, so farther ones would add reads and find little.
const neighbours = 4

// Import caches the output of `terraform providers schema -json`, and returns an entry for each
// provider in it. The built-in provider is skipped unless it is pinned or opts.Unversioned is set.
//
// A different schema for a cached version fails with [ErrConflict], unless it differs only in
// having identity schemas or lacking them. After a conflict or [ErrInvalid], nothing was cached.
func (c *Cache) Import(ctx context.Context, dump []byte, opts ImportOptions) ([]Entry, error) {
	pins, err := opts.Pins.Normalize()
	if err != nil {
		return nil, err
	}
	providers, err := schema.ParseDump(dump)
	if err != nil {
		return nil, invalid("reading provider schemas: %v", err)
	}
	var arrivals []*arrival
	for _, provider := range slices.Sorted(maps.Keys(providers)) {
		version := pins[provider]
		if version == "" && !opts.Unversioned {
			if provider == address.Builtin {
				continue
			}
			return nil, invalid("the schemas do not say which version of %s they are; give the lock file, or pin it as %s=VERSION", provider, provider)
		}
		a, err := newArrival(provider, version, providers[provider])
		if err != nil {
			return nil, err
		}
		if err := c.compare(ctx, a, opts.Replace); err != nil {
			return nil, err
		}
		arrivals = append(arrivals, a)
	}
	entries := make([]Entry, len(arrivals))
	for i, a := range arrivals {
		entries[i], err = c.file(ctx, a, opts)
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// arrival is one provider version on its way into the cache.
type arrival struct {
	provider, version string
	records           map[nameHash]schema.Record
	ids               map[nameHash]schema.ID
	// order sorts the names by type, so that an identity lies beside its resource.
	order []nameHash

	// The rest is set by compare. current is nil if the version is new, or is damaged and to be replaced.
	current     *index
	currentName indexName
	nearby      []indexName
	changed     bool
}

func newArrival(provider, version string, records schema.Records) (*arrival, error) {
	a := &arrival{provider: provider, version: version, records: map[nameHash]schema.Record{}, ids: map[nameHash]schema.ID{}}
	byType := func(a, b schema.Name) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Role, b.Role)) }
	for _, name := range slices.SortedFunc(maps.Keys(records), byType) {
		hash := hashName(name)
		a.records[hash], a.ids[hash], a.order = records[name], records[name].ID(), append(a.order, hash)
	}
	const longestFileName = 255
	switch {
	case len(a.ids) > math.MaxUint16:
		return nil, invalid("%s has more schemas than the limit of %d", provider, math.MaxUint16)
	case len(a.ids) < len(records):
		return nil, invalid("%s has two types whose names have the same hash", provider)
	case len(escape(provider)) > longestFileName:
		return nil, invalid("the address %s is too long to be stored", provider)
	}
	if version == "" {
		var content []byte
		for _, name := range sortedNames(a.ids) {
			id := a.ids[name]
			content = append(append(content, name[:]...), id[:]...)
		}
		a.version = fmt.Sprintf("0.0.0-run.%x", digestOf(content))
	}
	return a, nil
}

// compare finds what is cached of an arrival's version and those near it.
func (c *Cache) compare(ctx context.Context, a *arrival, replace bool) error {
	names, err := c.list(ctx, namePrefix(path.Base(a.provider)))
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(n indexName) bool { return n.provider != a.provider && n.provider != address.Twin(a.provider) })
	at, _ := slices.BinarySearchFunc(names, a.version, func(n indexName, version string) int { return compareVersions(version, n.version) })
	a.nearby = names[max(at-neighbours, 0):min(at+neighbours, len(names))]
	if at > neighbours {
		// An unversioned schema sorts lowest, but is most like a recent one.
		a.nearby = append(slices.Clone(a.nearby), names[0])
	}
	a.current, a.changed = nil, true
	at = slices.IndexFunc(names, func(n indexName) bool { return n.provider == a.provider && n.version == a.version })
	if at < 0 {
		return nil
	}
	a.currentName = names[at]
	a.current, err = c.index(ctx, a.currentName)
	if replace && errors.Is(err, errDamaged) {
		return nil
	}
	if err != nil {
		return err
	}
	conflict, gains, loses := a.difference()
	if conflict && !replace {
		return fmt.Errorf("%s %s: %w; check the version, or import it with --replace", a.provider, a.version, ErrConflict)
	}
	a.changed = conflict || gains || loses && replace
	return nil
}

// difference compares an arrival with the current index. Terraform before 1.12, and OpenTofu,
// leave identity schemas out of a dump, so having more or fewer of those is no conflict.
func (a *arrival) difference() (conflict, gains, loses bool) {
	for name, p := range a.current.all() {
		id, has := a.ids[name]
		loses = loses || !has
		conflict = conflict || id != p.id && (has || name.role() != schema.Identity)
	}
	for name := range a.ids {
		if a.current.find(name) == (place{}) {
			gains = true
			conflict = conflict || name.role() != schema.Identity
		}
	}
	return conflict, gains, loses
}

// file writes packs of the records that are new, and then the index that makes them current.
func (c *Cache) file(ctx context.Context, a *arrival, opts ImportOptions) (Entry, error) {
	if !a.changed && !opts.Replace {
		return a.current.entry(a.currentName), nil
	}
	places, shared := map[nameHash]place{}, map[schema.ID]place{}
	if !opts.Replace {
		if a.current != nil {
			places = maps.Collect(a.current.all())
		}
		if err := c.findShared(ctx, a.nearby, shared); err != nil {
			return Entry{}, err
		}
	}
	packs, size := a.pack(places, shared), 0
	for _, pack := range packs {
		size += len(pack)
	}
	object := encodeIndex(places, opts.Source, size)
	name := newIndexName(a.provider, a.version, a.currentName.generation+1, digestOf(object))
	if err := c.putVersion(ctx, packs, name.key, object); err != nil {
		return Entry{}, fmt.Errorf("storing the schema of %s %s: %w", a.provider, a.version, err)
	}
	// Another process may have filed the same version meanwhile. All agree on which index won.
	changed := a.changed
	if err := c.compare(ctx, a, false); err != nil {
		return Entry{}, err
	}
	if a.current == nil || a.currentName.generation < name.generation {
		return Entry{}, fmt.Errorf("the store does not list %s, which was just written", name.key)
	}
	if a.changed {
		return c.file(ctx, a, opts)
	}
	entry := a.current.entry(a.currentName)
	entry.Changed = changed
	return entry, nil
}

func (c *Cache) findShared(ctx context.Context, names []indexName, shared map[schema.ID]place) error {
	for _, name := range names {
		x, err := c.index(ctx, name)
		if errors.Is(err, errDamaged) {
			continue
		}
		if err != nil {
			return err
		}
		for _, p := range x.all() {
			shared[p.id] = p
		}
	}
	return nil
}
