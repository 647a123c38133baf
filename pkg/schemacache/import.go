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
	// Pins names the version of each provider in the dump, since a dump has no versions.
	Pins Pins
	// Source records where the dump came from.
	Source string
	// Replace allows a different schema for a version that is already cached. It shares nothing
	// with other versions, so it also repairs a version whose objects are damaged.
	Replace bool
	// Unversioned stores each provider with no pin under a version made from its content,
	// 0.0.0-run.HASH. Nothing shows that it is a real release, so only a render that pins it uses it.
	Unversioned bool
}

// UnversionedPrefix starts the versions that [ImportOptions.Unversioned] makes.
const UnversionedPrefix = "0.0.0-run."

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
	var imports []*versionImport
	for _, provider := range slices.Sorted(maps.Keys(providers)) {
		version := pins[provider]
		if version == "" && !opts.Unversioned {
			if provider == address.Builtin {
				continue
			}
			return nil, invalid("the schemas do not say which version of %s they are; give the lock file, or pin it as %s=VERSION", provider, provider)
		}
		v, err := newVersionImport(provider, version, providers[provider])
		if err != nil {
			return nil, err
		}
		if err := c.compareWithCached(ctx, v, opts.Replace); err != nil {
			return nil, err
		}
		imports = append(imports, v)
	}
	entries := make([]Entry, len(imports))
	for i, v := range imports {
		entries[i], err = c.storeVersion(ctx, v, opts)
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// versionImport is one provider version that is being imported.
type versionImport struct {
	provider, version string
	records           map[nameHash]schema.Record
	ids               map[nameHash]schema.ID
	// order sorts the names by type, so that an identity lies beside its resource.
	order []nameHash

	// compareWithCached sets the rest. current is nil if the version is new or deleted, or is damaged and to be replaced.
	current     *index
	currentName indexName
	nearby      []indexName
	changed     bool
}

func newVersionImport(provider, version string, records schema.Records) (*versionImport, error) {
	v := &versionImport{provider: provider, version: version, records: map[nameHash]schema.Record{}, ids: map[nameHash]schema.ID{}}
	byType := func(a, b schema.Name) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Role, b.Role)) }
	for _, name := range slices.SortedFunc(maps.Keys(records), byType) {
		hash := hashName(name)
		v.records[hash], v.ids[hash], v.order = records[name], records[name].ID(), append(v.order, hash)
	}
	const longestFileName = 255
	switch {
	case len(v.ids) > math.MaxUint16:
		return nil, invalid("%s has more schemas than the limit of %d", provider, math.MaxUint16)
	case len(v.ids) < len(records):
		return nil, invalid("%s has two types whose names have the same hash", provider)
	case len(escape(provider)) > longestFileName:
		return nil, invalid("the address %s is too long to be stored", provider)
	}
	if version == "" {
		var content []byte
		for _, name := range sortedNames(v.ids) {
			id := v.ids[name]
			content = append(append(content, name[:]...), id[:]...)
		}
		v.version = fmt.Sprintf("%s%x", UnversionedPrefix, digestOf(content))
	}
	return v, nil
}

// compareWithCached finds what is cached of the imported version and those near it.
func (c *Cache) compareWithCached(ctx context.Context, v *versionImport, replace bool) error {
	names, err := c.listWithTombstones(ctx, namePrefix(path.Base(v.provider)))
	if err != nil {
		return err
	}
	v.currentName = find(names, v.provider, v.version)
	names = slices.DeleteFunc(names, func(n indexName) bool {
		return n.isTombstone() || n.provider != v.provider && n.provider != address.OnOtherRegistry(v.provider)
	})
	at, _ := slices.BinarySearchFunc(names, v.version, func(n indexName, version string) int { return compareVersions(version, n.version) })
	v.nearby = names[max(at-neighbours, 0):min(at+neighbours, len(names))]
	if at > neighbours {
		// An unversioned schema sorts lowest, but is most like a recent one.
		v.nearby = append(slices.Clone(v.nearby), names[0])
	}
	v.current, v.changed = nil, true
	if !v.currentName.isCached() {
		return nil
	}
	v.current, err = c.index(ctx, v.currentName)
	if replace && errors.Is(err, errDamaged) {
		return nil
	}
	if err != nil {
		return err
	}
	conflict, gains, loses := v.difference()
	if conflict && !replace {
		return fmt.Errorf("%s %s: %w; check the version, or import it with --replace", v.provider, v.version, ErrConflict)
	}
	v.changed = conflict || gains || loses && replace
	return nil
}

// difference compares the import with the current index. Terraform before 1.12, and OpenTofu,
// leave identity schemas out of a dump, so having more or fewer of those is no conflict.
func (v *versionImport) difference() (conflict, gains, loses bool) {
	for name, p := range v.current.all() {
		id, has := v.ids[name]
		loses = loses || !has
		conflict = conflict || id != p.id && (has || name.role() != schema.Identity)
	}
	for name := range v.ids {
		if v.current.find(name) == (location{}) {
			gains = true
			conflict = conflict || name.role() != schema.Identity
		}
	}
	return conflict, gains, loses
}

// storeVersion writes packs of the records that are new, and then the index that makes them current.
func (c *Cache) storeVersion(ctx context.Context, v *versionImport, opts ImportOptions) (Entry, error) {
	if !v.changed && !opts.Replace {
		return v.current.entry(v.currentName), nil
	}
	locations, shared := map[nameHash]location{}, map[schema.ID]location{}
	if !opts.Replace {
		if v.current != nil {
			locations = maps.Collect(v.current.all())
		}
		if err := c.findShared(ctx, v.nearby, shared); err != nil {
			return Entry{}, err
		}
	}
	packs, size := v.buildPacks(locations, shared), 0
	for _, pack := range packs {
		size += len(pack)
	}
	object := encodeIndex(locations, opts.Source, size)
	name := newIndexName(v.provider, v.version, v.currentName.generation+1, fmt.Sprintf("%x", digestOf(object)))
	if err := c.putVersion(ctx, packs, name.key, object); err != nil {
		return Entry{}, fmt.Errorf("storing the schema of %s %s: %w", v.provider, v.version, err)
	}
	// Another process may have stored the same version meanwhile. All agree on which index won.
	changed := v.changed
	if err := c.compareWithCached(ctx, v, false); err != nil {
		return Entry{}, err
	}
	if v.current == nil || v.currentName.generation < name.generation {
		return Entry{}, fmt.Errorf("the store does not list %s, which was just written", name.key)
	}
	if v.changed {
		return c.storeVersion(ctx, v, opts)
	}
	entry := v.current.entry(v.currentName)
	entry.Changed = changed
	return entry, nil
}

func (c *Cache) findShared(ctx context.Context, names []indexName, shared map[schema.ID]location) error {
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
