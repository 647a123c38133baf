// Package schemacache keeps provider schemas by address and version, and renders state with the
// versions that fit it.
//
// Stored objects never change, so any number of processes can share a store, and keep what they
// have read for as long as they like.
package schemacache

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// Store holds the cache's objects, and must be safe for many goroutines.
// Keys start with "schemas/", and use only [a-z0-9._!-] and "/".
type Store interface {
	// Get returns an object, or an error that matches fs.ErrNotExist.
	Get(ctx context.Context, key string) ([]byte, error)
	// Put writes an object atomically and durably.
	Put(ctx context.Context, key string, data []byte) error
	// List returns, in order, the full key of every object beneath a prefix that ends in "/".
	List(ctx context.Context, prefix string) ([]string, error)
}

// Options configures a Cache.
type Options struct {
	// MaxBytes bounds the memory that loaded schemas keep between renders. The default is 64 MiB.
	MaxBytes int64
}

// Cache is safe for many goroutines, and several processes may share its store with no lock.
type Cache struct {
	store  Store
	memory *lru
}

// New returns a cache over store. It reads nothing until it is used.
func New(store Store, opts Options) *Cache {
	return &Cache{store: store, memory: &lru{free: cmp.Or(opts.MaxBytes, 64<<20), entries: map[string]*list.Element{}}}
}

var (
	// ErrInvalid is matched by errors about a schema dump, a lock file or a pin that cannot be used.
	ErrInvalid = errors.New("invalid input")
	// ErrConflict is matched when a different schema is already cached for a version.
	ErrConflict = errors.New("a different schema is already cached")
	// ErrNotCached is matched when a version that is to be deleted is not in the cache.
	ErrNotCached = errors.New("it is not cached")
)

// Entry describes one cached provider version.
type Entry struct {
	Provider string `json:"provider"`
	Version  string `json:"version"`
	Source   string `json:"source"`
	// Size is the bytes that this version added to the store. What it shares with others is not counted.
	Size int64 `json:"size"`
	// Types counts its resource and data source types.
	Types int `json:"types"`
	// Damaged is set by List if the version's index cannot be read. Source, Size and Types are then unknown.
	Damaged bool `json:"damaged,omitempty"`
	// Changed is set by Import if the import changed what is cached.
	Changed bool `json:"changed,omitempty"`
}

// List returns what is cached, by provider and then from the oldest version to the newest.
func (c *Cache) List(ctx context.Context) ([]Entry, error) {
	names, err := c.list(ctx, indexPrefix)
	if err != nil {
		return nil, err
	}
	slices.Reverse(names)
	slices.SortStableFunc(names, func(a, b indexName) int { return strings.Compare(a.provider, b.provider) })
	entries := make([]Entry, len(names))
	for i, name := range names {
		x, err := c.index(ctx, name)
		switch {
		case isDamage(err):
			entries[i] = Entry{Provider: name.provider, Version: name.version, Damaged: true}
		case err != nil:
			return nil, err
		default:
			entries[i] = x.entry(name)
		}
	}
	return entries, nil
}

// RenderOptions configures a render.
type RenderOptions struct {
	// Pins names the provider versions that wrote the state, where they are known.
	Pins Pins
	// UnsurePins, Redact, AlsoHide and ListHidden are those of [jsonstate.Options].
	UnsurePins []string
	Redact     bool
	AlsoHide   *jsonstate.Secrets
	LaterMarks *jsonstate.Secrets
	ListHidden bool
	// MinFidelity makes a worse result fail with its report and [jsonstate.ErrFidelity].
	MinFidelity jsonstate.Fidelity
}

// Render is [jsonstate.Render] with the cached schemas, including any that another process has
// just imported. A state that can never render gives a [*jsonstate.Error]; a fault in the store
// gives another error. In either case nothing is written.
func (c *Cache) Render(ctx context.Context, w io.Writer, state []byte, opts RenderOptions) (*jsonstate.Report, error) {
	pins, err := opts.Pins.Normalize()
	if err != nil {
		return nil, err
	}
	return jsonstate.Render(ctx, w, state, c.catalog(pins), jsonstate.Options{
		Pins: pins, UnsurePins: opts.UnsurePins, Redact: opts.Redact, AlsoHide: opts.AlsoHide, LaterMarks: opts.LaterMarks, ListHidden: opts.ListHidden, MinFidelity: opts.MinFidelity,
	})
}

// Prepare is [jsonstate.Prepare] with the cached schemas.
func (c *Cache) Prepare(ctx context.Context, state []byte, pins Pins) (*jsonstate.State, error) {
	pins, err := pins.Normalize()
	if err != nil {
		return nil, err
	}
	return jsonstate.Prepare(ctx, state, c.catalog(pins), pins)
}

func (c *Cache) catalog(pins Pins) *catalog {
	return &catalog{cache: c, pins: pins, packs: map[digest][]byte{}}
}
