// Package maintenance checks, rebuilds and deletes what is stored.
package maintenance

import (
	"context"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// concurrency is how many blobs are handled at once. It hides a bucket's latency, and lets a disk sync several writes together.
const concurrency = 8

// listVersions returns a workspace's versions, newest first, and those whose deletion was interrupted.
func listVersions(ctx context.Context, cat *catalog.Catalog, ws events.Workspace) (stored, tombstoned []record.Version, err error) {
	type found struct {
		version    *record.Version
		tombstoned bool
	}
	for f, err := range parallel.FlatMap(ctx, concurrency, cat.Index(ctx, ws, ""), func(ctx context.Context, entry catalog.Entry) ([]found, error) {
		v, err := cat.Tombstone(ctx, ws, entry.ID)
		tombstoned := v != nil
		if err == nil && !tombstoned {
			v, err = cat.Version(ctx, ws, entry.ID)
		}
		if v == nil || catalog.Position(*v) != entry.Position {
			return nil, err
		}
		return []found{{v, tombstoned}}, nil
	}) {
		switch {
		case err != nil:
			return nil, nil, err
		case f.tombstoned:
			tombstoned = append(tombstoned, *f.version)
		default:
			stored = append(stored, *f.version)
		}
	}
	return stored, tombstoned, nil
}
