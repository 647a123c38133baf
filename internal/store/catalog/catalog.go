// Package catalog lays out workspaces and versions in the blob store. What it keeps is enough to
// rebuild the ledger. docs/reference/storage.md describes the format.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

const (
	workspacesDir = "workspaces/"
	recordDir     = "versions/"
	receiptDir    = "receipts/"
	entryDir      = "index/"
	rawDir        = "raw/"
	renderDir     = "json/"
	zstdSuffix    = ".zst"
)

// Catalog reads and writes one blob store. What is not stored gives an error that matches fs.ErrNotExist.
type Catalog struct {
	// KeyDelay is how long a process relies on what it has read of the store's key. Every process must have the same.
	KeyDelay time.Duration

	blobs    *blobstore.Store
	keys     keyring.Ring
	storeKey atomic.Pointer[keyReading]
}

// New returns the catalog in blobs, for a process that has no key.
func New(blobs *blobstore.Store) *Catalog { return NewEncrypted(blobs, nil) }

// NewEncrypted returns a catalog that encrypts its secrets, if there are any keys.
func NewEncrypted(blobs *blobstore.Store, keys keyring.Ring) *Catalog {
	return &Catalog{KeyDelay: 2 * time.Second, blobs: blobs, keys: keys}
}

// writeFunc is the store's Write or Create.
type writeFunc func(ctx context.Context, key string, content io.Reader) error

// get returns a record, or nil if it is not stored.
func get[T any](ctx context.Context, c *Catalog, key string) (*T, error) {
	data, err := c.blobs.Get(ctx, key)
	return decode[T](key, data, err)
}

// decode finishes a read that gave data or err.
func decode[T any](key string, data []byte, err error) (*T, error) {
	var value T
	if err == nil {
		value, err = record.Decode[T](data)
		err = readError(key, err)
	}
	return optional(value, err)
}

// readError names the blob in an error, if there is one. The blob store's own errors already do.
func readError(key string, err error) error {
	if err != nil {
		return fmt.Errorf("reading blob %s: %w", key, err)
	}
	return nil
}

func put[T any](ctx context.Context, c *Catalog, key string, value T) error {
	data, err := record.Encode(value)
	if err != nil {
		return err
	}
	return c.blobs.Put(ctx, key, data)
}

// optional turns "not stored" into nil.
func optional[T any](value T, err error) (*T, error) {
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &value, nil
}

// escape writes A as !a, so that names that differ in case stay apart on any disk.
func escape(name string) string {
	var b strings.Builder
	for _, r := range name {
		if unicode.IsUpper(r) {
			b.WriteByte('!')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}

func unescape(name string) string {
	parts := strings.Split(name, "!")
	for i, part := range parts {
		if i > 0 && part != "" {
			parts[i] = strings.ToUpper(part[:1]) + part[1:]
		}
	}
	return strings.Join(parts, "")
}

// idOf returns the ID or the name in a record's key.
func idOf(key string) string { return unescape(strings.TrimSuffix(path.Base(key), ".json")) }

func workspaceDir(ws events.Workspace) string {
	return workspacesDir + escape(ws.Org) + "/" + escape(ws.Name) + "/"
}

// CompareWorkspaces gives the order in which workspaces are listed.
func CompareWorkspaces(a, b events.Workspace) int {
	return strings.Compare(workspaceDir(a), workspaceDir(b))
}

// Workspaces yields every workspace that has anything stored, in a stable order, starting after
// the given one. The zero Workspace starts from the first.
func (c *Catalog) Workspaces(ctx context.Context, after events.Workspace) iter.Seq2[events.Workspace, error] {
	start := ""
	if after != (events.Workspace{}) {
		start = workspaceDir(after)
	}
	return c.workspacesIn(ctx, workspacesDir, start)
}

// workspacesIn yields the workspaces that have a folder beneath root, after the folder start.
func (c *Catalog) workspacesIn(ctx context.Context, root, start string) iter.Seq2[events.Workspace, error] {
	return iters.FlatMap(c.blobs.Scan(ctx, blobstore.Query{Prefix: root, Shallow: true}), func(orgDir string) iter.Seq2[events.Workspace, error] {
		if !strings.HasSuffix(orgDir, "/") || orgDir < start && !strings.HasPrefix(start, orgDir) {
			return iters.Of[events.Workspace](nil, nil)
		}
		return iters.Map(c.blobs.Scan(ctx, blobstore.Query{Prefix: orgDir, After: start, Shallow: true}), func(dir string) (*events.Workspace, error) {
			if ws, err := events.ParseWorkspace(unescape(path.Base(orgDir) + "/" + path.Base(dir))); err == nil {
				return &ws, nil
			}
			return nil, nil
		})
	})
}

// HasWorkspace reports whether a workspace has anything stored.
func (c *Catalog) HasWorkspace(ctx context.Context, ws events.Workspace) (bool, error) {
	for _, err := range c.blobs.Scan(ctx, blobstore.Query{Prefix: workspaceDir(ws), Shallow: true}) {
		return err == nil, err
	}
	return false, nil
}

// deleteAll deletes keys in order, and stops at the first error.
func (c *Catalog) deleteAll(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		if err := c.blobs.Delete(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// DeletePrefix deletes the keys in one folder whose names start with the same text. prefix has both.
func (c *Catalog) DeletePrefix(ctx context.Context, prefix string) error {
	keys, err := c.blobs.List(ctx, path.Dir(prefix)+"/")
	if err != nil {
		return err
	}
	return c.deleteAll(ctx, slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, prefix) })...)
}
