// Package schemacache keeps provider schemas by address and version, and renders state with the
// versions that fit it.
package schemacache

import (
	"context"
	"errors"
	"io"

	"github.com/statemill/statemill/pkg/jsonstate"
)

// Store holds the cache's objects. Keys start with "schemas/", and use only [a-z0-9._!-] and "/".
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
	// MaxBytes bounds the memory that loaded schemas keep. The default is 64 MiB.
	MaxBytes int64
}

// Cache is safe for many goroutines, and several processes may share its store with no lock.
type Cache struct{ store Store }

// New returns a cache over store. It reads nothing until it is used.
func New(store Store, _ Options) *Cache { return &Cache{store: store} }

var (
	// ErrInvalid is matched by errors about a schema dump, a lock file or a pin that cannot be used.
	ErrInvalid = errors.New("invalid input")
	// ErrConflict is matched when a different schema is already cached for a version.
	ErrConflict = errors.New("a different schema is already cached")
)

// ImportOptions configures an import.
type ImportOptions struct {
	// Pins names the version of each provider in the dump, which does not say.
	Pins Pins
	// Source records where the dump came from.
	Source string
	// Replace allows a different schema for a version that is already cached.
	Replace bool
	// Unversioned files each provider with no pin under a version made from its content,
	// 0.0.0-run.HASH, which can then be pinned.
	Unversioned bool
}

// Entry describes one cached provider version.
type Entry struct {
	Provider string `json:"provider"`
	Version  string `json:"version"`
	Source   string `json:"source"`
	// Size is the bytes that this version added to the store.
	Size int64 `json:"size"`
	// Types counts its resource and data source types.
	Types int `json:"types"`
	// Changed is set by Import if the import changed the cache.
	Changed bool `json:"changed,omitempty"`
}

// Report says where a document's schemas came from and how well they fit.
type Report = jsonstate.Report

// Missing names a provider for which another schema could improve a result.
type Missing = jsonstate.Missing

// RenderOptions configures a render.
type RenderOptions struct {
	// Pins names the provider versions that wrote the state, where they are known.
	Pins Pins
	// Redact nulls every sensitive value, and every string that contains one.
	Redact bool
	// RedactWith holds other raw states whose secrets Redact hides as well.
	RedactWith [][]byte
	// MinFidelity makes a worse result fail with its report and jsonstate.ErrFidelity.
	MinFidelity jsonstate.Fidelity
}

// Import caches the output of `terraform providers schema -json`.
func (c *Cache) Import(context.Context, []byte, ImportOptions) ([]Entry, error) {
	return nil, errors.ErrUnsupported
}

// List returns what is cached, by provider and then version.
func (c *Cache) List(context.Context) ([]Entry, error) { return nil, errors.ErrUnsupported }

// Render writes the JSON state for a raw state, followed by a newline as Terraform prints it.
// Nothing is written for a state that is refused, which gives a *jsonstate.Error.
func (c *Cache) Render(context.Context, io.Writer, []byte, RenderOptions) (*Report, error) {
	return nil, errors.ErrUnsupported
}
