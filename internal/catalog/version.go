package catalog

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"strings"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

func recordKey(ws events.Workspace, id string) string {
	return workspaceDir(ws) + "versions/" + escape(id) + ".json"
}

func indexDir(ws events.Workspace) string { return workspaceDir(ws) + "index/" }

// Position is the name of a version's index entry, which also resumes a listing after the version.
// A bucket lists only in ascending order, so the name is made to sort newest first.
func Position(v record.Version) string {
	kind := "history"
	if v.Live() {
		kind = "live"
	}
	return fmt.Sprintf("%016x.%016x.%s.%s", math.MaxInt64-uint64(v.Time.UnixMicro()), math.MaxUint64-v.Serial, kind, escape(v.ID))
}

func indexKey(v record.Version) string { return indexDir(v.Workspace) + Position(v) }

// PutVersion stores a version's record unless it is there, or returns ErrDeleted. The index entry
// goes first, so that a stored record is always listed.
func (c *Catalog) PutVersion(ctx context.Context, v record.Version) error {
	found, err := c.blobs.Exists(ctx, recordKey(v.Workspace, v.ID))
	if err != nil || found {
		return err
	}
	if err := c.requireNotDeleted(ctx, v); err != nil {
		return err
	}
	if err := c.blobs.Put(ctx, indexKey(v), nil); err != nil {
		return err
	}
	return put(ctx, c, recordKey(v.Workspace, v.ID), v)
}

// Version returns one record, or nil if there is none.
func (c *Catalog) Version(ctx context.Context, ws events.Workspace, id string) (*record.Version, error) {
	if !record.ValidID(id) {
		return nil, nil
	}
	return optional(get[record.Version](ctx, c, recordKey(ws, id)))
}

// Entry is a line of a workspace's index. Its record may not be written yet.
type Entry struct {
	ID   string
	Live bool
	// Position resumes a listing after this entry.
	Position string
}

// Index yields a workspace's entries newest first, after a Position if one is given. It reads no record.
func (c *Catalog) Index(ctx context.Context, ws events.Workspace, after string) iter.Seq2[Entry, error] {
	dir := indexDir(ws)
	return iters.Map(c.blobs.Scan(ctx, blobstore.Query{Prefix: dir, After: dir + after}), func(key string) (*Entry, error) {
		name := strings.TrimPrefix(key, dir)
		parts := strings.Split(name, ".")
		if len(parts) != 4 {
			return nil, fmt.Errorf("blob %s is not an index entry: %w", key, fs.ErrInvalid)
		}
		return &Entry{ID: unescape(parts[3]), Live: parts[2] == "live", Position: name}, nil
	})
}

// Versions yields a workspace's records newest first, after a Position if one is given.
func (c *Catalog) Versions(ctx context.Context, ws events.Workspace, after string) iter.Seq2[record.Version, error] {
	return iters.Map(c.Index(ctx, ws, after), func(entry Entry) (*record.Version, error) {
		v, err := c.Version(ctx, ws, entry.ID)
		if v != nil && Position(*v) != entry.Position {
			return nil, nil // An interrupted write left this entry, and its retry was given another time.
		}
		return v, err
	})
}

func pinsKey(ws events.Workspace) string { return workspaceDir(ws) + "pins.json" }

// Pins returns the provider versions that a workspace's new versions are assumed to use.
func (c *Catalog) Pins(ctx context.Context, ws events.Workspace) (map[string]string, error) {
	pins, err := optional(get[map[string]string](ctx, c, pinsKey(ws)))
	if pins == nil {
		return nil, err
	}
	return *pins, nil
}

// SetPins replaces a workspace's pins.
func (c *Catalog) SetPins(ctx context.Context, ws events.Workspace, pins map[string]string) error {
	return put(ctx, c, pinsKey(ws), pins)
}

func receiptKey(v record.Version) string {
	return workspaceDir(v.Workspace) + "receipts/" + escape(v.ID) + ".json"
}

// PutReceipt stores a version's receipt.
func (c *Catalog) PutReceipt(ctx context.Context, v record.Version, r record.Receipt) error {
	return put(ctx, c, receiptKey(v), r)
}

// Receipt returns a version's receipt, or nil if it has none.
func (c *Catalog) Receipt(ctx context.Context, v record.Version) (*record.Receipt, error) {
	return optional(get[record.Receipt](ctx, c, receiptKey(v)))
}
