package catalog

import (
	"cmp"
	"context"
	"path"
	"strings"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Files is which blobs the store has under one version's ID.
type Files struct {
	ID string
	// Entries are newest first. There is usually one.
	Entries                                  []Entry
	HasRecord, HasRaw, HasRender, HasReceipt bool
	// Deleted is set if the ID has a tombstone, so that these blobs remain from a deletion that has not finished.
	Deleted bool
}

// Files lists every blob of a workspace by version, whether or not it has a catalog entry. It reads none.
func (c *Catalog) Files(ctx context.Context, ws events.Workspace) (map[string]*Files, error) {
	all := map[string]*Files{}
	of := func(id string) *Files {
		all[id] = cmp.Or(all[id], &Files{ID: id})
		return all[id]
	}
	for key, err := range c.blobs.Scan(ctx, blobstore.Query{Prefix: workspaceDir(ws)}) {
		if err != nil {
			return nil, err
		}
		dir, name := path.Split(key[len(workspaceDir(ws)):])
		id := unescape(strings.TrimSuffix(name, path.Ext(name)))
		v := record.Version{Workspace: ws, ID: id}
		switch entry := parseEntry(name); {
		case dir == entryDir && entry != nil:
			of(entry.ID).Entries = append(of(entry.ID).Entries, *entry)
		case !record.ValidID(id):
		case key == recordKey(ws, id):
			of(id).HasRecord = true
		case key == rawKey(v):
			of(id).HasRaw = true
		case key == renderKey(v):
			of(id).HasRender = true
		case key == receiptKey(v):
			of(id).HasReceipt = true
		}
	}
	// A tombstone is written before any blob is removed, so the tombstones are listed second.
	for id, err := range c.DeletedIDs(ctx, ws, "") {
		if err != nil {
			return nil, err
		}
		if files := all[id]; files != nil {
			files.Deleted = true
		}
	}
	return all, nil
}

// Abandoned lists the scratch files of writes that a kill cut short. They belong to no known workspace.
func (c *Catalog) Abandoned(ctx context.Context) ([]string, error) { return c.blobs.Abandoned(ctx) }

// DeleteAbandoned removes those.
func (c *Catalog) DeleteAbandoned(ctx context.Context) error { return c.blobs.DeleteAbandoned(ctx) }
