package schemacache

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/pkg/internal/schema"
)

// packSize is where a pack ends. A state uses a few dozen types of thousands, and reading them all
// would take longer than rendering a hundred instances. An object for each would make imports slow.
const packSize = 24 << 10

// pack gives every schema that has no place one, and returns the packs of those that could not be
// shared. They go in order of name, because a state's types tend to come from a few services.
func (a *arrival) pack(places map[nameHash]place, shared map[schema.ID]place) map[digest][]byte {
	packs := map[digest][]byte{}
	pack, offsets := []byte(packMagic), map[schema.ID]uint32{}
	for n, name := range a.order {
		id := a.ids[name]
		_, placed := places[name]
		if _, stored := shared[id]; !placed && !stored && offsets[id] == 0 {
			offsets[id], pack = uint32(len(pack)), appendSized(pack, a.records[name])
		}
		if len(offsets) > 0 && (len(pack) >= packSize || n == len(a.order)-1) {
			pack = seal(pack)
			d := digestOf(pack)
			for id, offset := range offsets {
				shared[id] = place{id: id, pack: d, offset: offset}
			}
			packs[d], pack, offsets = pack, []byte(packMagic), map[schema.ID]uint32{}
		}
	}
	for name, id := range a.ids {
		if _, placed := places[name]; !placed {
			places[name] = shared[id]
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
