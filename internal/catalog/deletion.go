package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// ErrDeleted means that a version was deleted, and must not come back.
var ErrDeleted = errors.New("the version was deleted")

// Tombstones lie outside the workspace's folder, so that a deleted workspace is not listed.
func tombstoneKey(ws events.Workspace, id string) string {
	return "deleted/" + escape(ws.Org) + "/" + escape(ws.Name) + "/" + escape(id) + ".json"
}

// PutTombstone is the first step of a deletion: a tombstone replaces the record. It keeps a job that
// is still queued or running from putting the version back, and lets an interrupted deletion be finished.
func (c *Catalog) PutTombstone(ctx context.Context, v record.Version) error {
	if err := put(ctx, c, tombstoneKey(v.Workspace, v.ID), v); err != nil {
		return err
	}
	return c.blobs.Delete(ctx, recordKey(v.Workspace, v.ID))
}

// Tombstone returns the record in a version's tombstone, or nil if it has none.
func (c *Catalog) Tombstone(ctx context.Context, ws events.Workspace, id string) (*record.Version, error) {
	if !record.ValidID(id) {
		return nil, nil
	}
	return optional(get[record.Version](ctx, c, tombstoneKey(ws, id)))
}

// Erase removes all that is left of a version that has a tombstone. The index entry goes last, since it is how an
// interrupted deletion is found.
func (c *Catalog) Erase(ctx context.Context, v record.Version) error {
	if err := c.deleteWants(ctx, v); err != nil {
		return err
	}
	return c.deleteAll(ctx, recordKey(v.Workspace, v.ID), receiptKey(v), renderKey(v), rawKey(v), indexKey(v))
}

// EraseWorkspace removes what erasing every version leaves: pins, and the blobs of writes that were cut short.
func (c *Catalog) EraseWorkspace(ctx context.Context, ws events.Workspace) error {
	keys, err := c.blobs.List(ctx, workspaceDir(ws))
	if err != nil {
		return err
	}
	return c.deleteAll(ctx, keys...)
}

// ClearTombstone lets a deleted version's ID be used again, as when its source is loaded a second time.
func (c *Catalog) ClearTombstone(ctx context.Context, v record.Version) error {
	// Deleting a key that is not there would leave a marker in a versioned bucket.
	if err := c.requireNotDeleted(ctx, v); !errors.Is(err, ErrDeleted) {
		return err
	}
	return c.blobs.Delete(ctx, tombstoneKey(v.Workspace, v.ID))
}

func (c *Catalog) requireNotDeleted(ctx context.Context, v record.Version) error {
	deleted, err := c.blobs.Exists(ctx, tombstoneKey(v.Workspace, v.ID))
	if deleted {
		return ErrDeleted
	}
	return err
}

// eraseIfDeleted is called after a write that may race with a deletion. Either it sees the
// tombstone and removes the write, or the deletion comes later and does.
func (c *Catalog) eraseIfDeleted(ctx context.Context, v record.Version) error {
	err := c.requireNotDeleted(ctx, v)
	if errors.Is(err, ErrDeleted) {
		if err := c.Erase(ctx, v); err != nil {
			return err
		}
	}
	return err
}

// OrphanBlobs returns the keys of a workspace's raw and JSON states whose version is not among ids.
func (c *Catalog) OrphanBlobs(ctx context.Context, ws events.Workspace, ids map[string]bool) (keys []string, err error) {
	for _, dir := range []string{workspaceDir(ws) + rawDir, workspaceDir(ws) + renderDir} {
		for key, err := range c.blobs.Scan(ctx, blobstore.Query{Prefix: dir}) {
			if err != nil {
				return nil, err
			}
			if !ids[unescape(strings.TrimSuffix(key[len(dir):], zstdSuffix))] {
				keys = append(keys, key)
			}
		}
	}
	return keys, nil
}
