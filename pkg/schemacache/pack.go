package schemacache

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/pkg/internal/schema"
)

// packSize is the target size of a pack, which is a stored object that holds several schema records.
// A state uses a few dozen of a provider's thousands of types, and reading them all would take longer
// than rendering a hundred instances. An object for each type would make imports slow.
const packSize = 24 << 10

// buildPacks gives every schema a location, and returns new packs for those that no other version
// has stored. They go in order of name, because a state's types tend to come from a few services.
func (v *versionImport) buildPacks(locations map[nameHash]location, shared map[schema.ID]location) map[digest][]byte {
	packs := map[digest][]byte{}
	pack, offsets := []byte(packMagic), map[schema.ID]uint32{}
	for n, name := range v.order {
		id := v.ids[name]
		_, located := locations[name]
		if _, stored := shared[id]; !located && !stored && offsets[id] == 0 {
			offsets[id], pack = uint32(len(pack)), appendSized(pack, v.records[name])
		}
		if len(offsets) > 0 && (len(pack) >= packSize || n == len(v.order)-1) {
			pack = appendChecksum(pack)
			d := digestOf(pack)
			for id, offset := range offsets {
				shared[id] = location{id: id, pack: d, offset: offset}
			}
			packs[d], pack, offsets = pack, []byte(packMagic), map[schema.ID]uint32{}
		}
	}
	for name, id := range v.ids {
		if _, located := locations[name]; !located {
			locations[name] = shared[id]
		}
	}
	return packs
}

// putVersion writes the packs, several at once, and only then the index that refers to them.
func (c *Cache) putVersion(ctx context.Context, packs map[digest][]byte, indexKey string, index []byte) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for d, pack := range packs {
		group.Go(func() error { return c.store.Put(groupCtx, packKey(d), pack) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return c.store.Put(ctx, indexKey, index)
}
