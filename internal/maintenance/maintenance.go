// Package maintenance checks, rebuilds and deletes what is stored.
package maintenance

import (
	"context"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// width hides a bucket's latency, and lets a disk sync several writes at once.
const width = 8

// inventory returns a workspace's versions, newest first, and those whose deletion was interrupted.
func inventory(ctx context.Context, cat *catalog.Catalog, ws events.Workspace) (stored, buried []record.Version, err error) {
	type found struct {
		version *record.Version
		buried  bool
	}
	for f, err := range parallel.FlatMap(ctx, width, cat.Index(ctx, ws, ""), func(ctx context.Context, entry catalog.Entry) ([]found, error) {
		v, err := cat.Tombstone(ctx, ws, entry.ID)
		buried := v != nil
		if err == nil && !buried {
			v, err = cat.Version(ctx, ws, entry.ID)
		}
		if v == nil || catalog.Position(*v) != entry.Position {
			return nil, err
		}
		return []found{{v, buried}}, nil
	}) {
		switch {
		case err != nil:
			return nil, nil, err
		case f.buried:
			buried = append(buried, *f.version)
		default:
			stored = append(stored, *f.version)
		}
	}
	return stored, buried, nil
}
