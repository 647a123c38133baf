package catalog

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/pkg/events"
)

// Version is the record of one state. It never changes, and holds no value from the state.
type Version struct {
	Workspace events.Workspace `json:"workspace"`
	ID        string           `json:"id"`
	// Number counts a workspace's live versions from 1, in ledger order. It is 0 for history.
	Number  uint64 `json:"number,omitempty"`
	Serial  uint64 `json:"serial"`
	Lineage string `json:"lineage"`
	// Time is when the state was written: by its source for history, and on arrival otherwise.
	Time time.Time `json:"time"`
	// Size, SHA256 and MD5 describe the raw state. The digests are in hex.
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	MD5    string `json:"md5"`
	// Encrypted marks OpenTofu's encrypted state.
	Encrypted bool   `json:"encrypted,omitempty"`
	Source    Source `json:"source"`
	RunID     string `json:"run_id,omitempty"`
	// Pins are the provider versions in force when the version arrived.
	Pins map[string]string `json:"pins,omitempty"`
}

// Live reports whether the version moved its workspace's head.
func (v Version) Live() bool { return v.Number > 0 }

// Source says how a version arrived.
type Source struct {
	Kind SourceKind `json:"kind"`
	// ID is the source's own name for the version, if it has one.
	ID string `json:"id,omitempty"`
}

// SourceKind is one way in.
type SourceKind string

// The ways in.
const (
	FromBackend  SourceKind = "backend"
	FromEvent    SourceKind = "event"
	FromAdopt    SourceKind = "adopt"
	FromPlatform SourceKind = "platform"
	FromDir      SourceKind = "dir"
	FromBucket   SourceKind = "bucket"
)

var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// ValidID reports whether id can name a version, a run or a failure.
func ValidID(id string) bool { return idPattern.MatchString(id) }

func recordKey(ws events.Workspace, id string) string {
	return workspaceDir(ws) + "versions/" + escape(id) + ".json"
}

func indexDir(ws events.Workspace) string { return workspaceDir(ws) + "index/" }

// indexName sorts newest first, which is the only order in which a bucket lists.
func indexName(v Version) string {
	lane := "history"
	if v.Live() {
		lane = "live"
	}
	return fmt.Sprintf("%016x.%016x.%s.%s", math.MaxInt64-uint64(v.Time.UnixMicro()), math.MaxUint64-v.Serial, lane, escape(v.ID))
}

func indexKey(v Version) string { return indexDir(v.Workspace) + indexName(v) }

// PutVersion stores a version's record unless it is there, or returns ErrDeleted. The index entry
// goes first, so that a stored record is always listed.
func (c *Catalog) PutVersion(ctx context.Context, v Version) error {
	found, err := c.blobs.Exists(ctx, recordKey(v.Workspace, v.ID))
	if err != nil || found {
		return err
	}
	if err := c.requireAlive(ctx, v); err != nil {
		return err
	}
	if err := c.blobs.Put(ctx, indexKey(v), nil); err != nil {
		return err
	}
	return put(ctx, c, recordKey(v.Workspace, v.ID), v)
}

// Version returns one record, or nil if there is none.
func (c *Catalog) Version(ctx context.Context, ws events.Workspace, id string) (*Version, error) {
	if !ValidID(id) {
		return nil, nil
	}
	return optional(get[Version](ctx, c, recordKey(ws, id)))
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
	return func(yield func(Entry, error) bool) {
		dir := indexDir(ws)
		for key, err := range c.blobs.Scan(ctx, blobstore.Query{Prefix: dir, After: dir + after}) {
			name := strings.TrimPrefix(key, dir)
			parts := strings.Split(name, ".")
			if err == nil && len(parts) != 4 {
				err = fmt.Errorf("blob %s is not an index entry: %w", key, fs.ErrInvalid)
			}
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if !yield(Entry{ID: unescape(parts[3]), Live: parts[2] == "live", Position: name}, nil) {
				return
			}
		}
	}
}

// Position resumes a listing after this version.
func (v Version) Position() string { return indexName(v) }

// Versions yields a workspace's records newest first, after a Position if one is given.
func (c *Catalog) Versions(ctx context.Context, ws events.Workspace, after string) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		for entry, err := range c.Index(ctx, ws, after) {
			var v *Version
			if err == nil {
				v, err = c.Version(ctx, ws, entry.ID)
			}
			if err != nil {
				yield(Version{}, err)
				return
			}
			// An interrupted write can leave an entry that its retry, with another time, did not use.
			if v != nil && v.Position() == entry.Position && !yield(*v, nil) {
				return
			}
		}
	}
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
