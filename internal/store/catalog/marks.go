package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

const marksDir = "marks/"

// A blob store cannot replace a blob on a condition, so marks have two. Only the holder of the workspace's maintenance
// lease replaces the kept marks. Anyone may replace the cached ones, since all that they add can be read again.
func keptMarksKey(ws events.Workspace) string   { return workspaceDir(ws) + marksDir + "kept.json" }
func cachedMarksKey(ws events.Workspace) string { return workspaceDir(ws) + marksDir + "cached.json" }

// StoredMarks is a workspace's two records of marks. Each is nil if it is not stored, or is damaged.
type StoredMarks struct {
	Kept, Cached             *record.Marks
	KeptDamage, CachedDamage error
}

// Marks reads both records. A caller that lists the versions first misses no version that is deleted meanwhile.
func (c *Catalog) Marks(ctx context.Context, ws events.Workspace) (m StoredMarks, _ error) {
	read := func(key string) (*record.Marks, error) {
		data, err := c.getSecret(ctx, key)
		return decode[record.Marks](key, data, err)
	}
	m.Cached, m.CachedDamage = read(cachedMarksKey(ws))
	m.Kept, m.KeptDamage = read(keptMarksKey(ws))
	if err := cmp.Or(UnlessDamage(m.CachedDamage), UnlessDamage(m.KeptDamage)); err != nil {
		return StoredMarks{}, err
	}
	if m.Kept == nil && m.KeptDamage == nil && (m.Cached != nil || m.CachedDamage != nil) {
		// The kept marks are stored first and deleted last, so they are lost unless the workspace has just been deleted.
		if lost, err := c.blobs.Exists(ctx, cachedMarksKey(ws)); !lost {
			return StoredMarks{}, err
		}
		m.KeptDamage = readError(keptMarksKey(ws), fs.ErrNotExist)
	}
	if m.Kept != nil && m.Cached != nil && !bytes.Equal(m.Kept.Key, m.Cached.Key) {
		m.Cached = nil
	}
	return m, nil
}

// KeptMarks is Marks for a caller that needs none of the cached ones.
func (c *Catalog) KeptMarks(ctx context.Context, ws events.Workspace) (StoredMarks, error) {
	data, err := c.getSecret(ctx, keptMarksKey(ws))
	if kept, err := decode[record.Marks](keptMarksKey(ws), data, err); kept != nil || UnlessDamage(err) != nil {
		return StoredMarks{Kept: kept}, err
	}
	return c.Marks(ctx, ws)
}

// NewMarks returns a record with a new key and no marks.
func NewMarks() *record.Marks { return &record.Marks{Key: []byte(rand.Text())} }

func (c *Catalog) writeMarks(ctx context.Context, key string, m record.Marks, write writeFunc) error {
	data, err := record.Encode(m)
	if err != nil {
		return err
	}
	return c.writeSecret(ctx, key, bytes.NewReader(data), write)
}

// CreateMarks stores a workspace's key, unless it has one, and returns its kept marks. CacheMarks must follow.
func (c *Catalog) CreateMarks(ctx context.Context, ws events.Workspace) (*record.Marks, error) {
	m := NewMarks()
	err := c.writeMarks(ctx, keptMarksKey(ws), *m, c.blobs.Create)
	if !errors.Is(err, fs.ErrExist) {
		return m, err
	}
	data, err := c.getSecret(ctx, keptMarksKey(ws))
	if err == nil {
		*m, err = record.Decode[record.Marks](data)
	}
	return m, err
}

// KeepMarks replaces the marks that outlive their versions. The caller must keep deletions and repairs out.
func (c *Catalog) KeepMarks(ctx context.Context, ws events.Workspace, m record.Marks) error {
	return c.writeMarks(ctx, keptMarksKey(ws), record.Marks{Key: m.Key, Marks: m.Marks}, c.blobs.Write)
}

// CacheMarks replaces the cached marks. It then removes both records if the workspace was deleted meanwhile, which
// it learns from the version with an ID.
func (c *Catalog) CacheMarks(ctx context.Context, ws events.Workspace, m record.Marks, id string) error {
	if err := c.writeMarks(ctx, cachedMarksKey(ws), m, c.blobs.Write); err != nil {
		return err
	}
	if deleted, err := c.IsDeleted(ctx, ws, id); !deleted {
		return err
	}
	for entry, err := range c.Entries(ctx, ws, "") {
		deleted := false
		if err == nil {
			deleted, err = c.IsDeleted(ctx, ws, entry.ID)
		}
		if !deleted {
			return err
		}
	}
	return c.DeleteMarks(ctx, ws)
}

// DeleteCachedMarks makes the next reader read the versions again.
func (c *Catalog) DeleteCachedMarks(ctx context.Context, ws events.Workspace) error {
	return c.blobs.Delete(ctx, cachedMarksKey(ws))
}

// DeleteMarks removes both records.
func (c *Catalog) DeleteMarks(ctx context.Context, ws events.Workspace) error {
	return c.deleteAll(ctx, cachedMarksKey(ws), keptMarksKey(ws))
}
