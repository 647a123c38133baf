// Package blobstore keeps named byte strings durably, in a folder or a bucket.
package blobstore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"

	"github.com/statemill/statemill/internal/helpers/iters"
)

// Backend is one kind of storage. Keys are clean, slash-separated relative paths, and a missing
// key is an error that matches fs.ErrNotExist.
type Backend interface {
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// Write replaces the key atomically, and returns once the new content would survive a power cut.
	// If r fails, the key is left as it was.
	Write(ctx context.Context, key string, r io.Reader) error
	// Create is Write for a key that is not stored. Of several that race, one succeeds, and the others
	// get an error that matches fs.ErrExist.
	Create(ctx context.Context, key string, r io.Reader) error
	Exists(ctx context.Context, key string) (bool, error)
	// Delete succeeds if the key is already gone.
	Delete(ctx context.Context, key string) error
	// Scan yields keys in byte order.
	Scan(ctx context.Context, q Query) iter.Seq2[string, error]
	Close() error
}

// FirstPage is how many keys a bucket is first asked for. Most listings stop after a few, so it is small.
const FirstPage = 128

// Query selects keys.
type Query struct {
	// Prefix is empty or ends in a slash.
	Prefix string
	// After leaves out keys up to and including this one.
	After string
	// Shallow yields each folder beneath Prefix once, with a final slash, in place of its keys.
	Shallow bool
}

// Store is a Backend that checks keys and names them in its errors.
type Store struct{ backend Backend }

// New wraps a backend.
func New(backend Backend) *Store { return &Store{backend: backend} }

// Close releases the backend.
func (s *Store) Close() error { return s.backend.Close() }

// Open starts reading a key.
func (s *Store) Open(ctx context.Context, key string) (r io.ReadCloser, err error) {
	err = withKey("reading", key, func() error {
		r, err = s.backend.Open(ctx, key)
		return err
	})
	return r, err
}

// Get reads a whole key.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	r, err := s.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("reading blob %s: %w", key, err)
	}
	return data, nil
}

// Write stores what r holds, atomically and durably.
func (s *Store) Write(ctx context.Context, key string, r io.Reader) error {
	return withKey("writing", key, func() error { return s.backend.Write(ctx, key, r) })
}

// Create is Write unless the key is stored, in which case the error matches fs.ErrExist.
func (s *Store) Create(ctx context.Context, key string, r io.Reader) error {
	return withKey("creating", key, func() error { return s.backend.Create(ctx, key, r) })
}

// Put is Write for bytes in memory.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	return s.Write(ctx, key, bytes.NewReader(data))
}

// Exists reports whether a key is stored.
func (s *Store) Exists(ctx context.Context, key string) (found bool, err error) {
	err = withKey("checking", key, func() error {
		found, err = s.backend.Exists(ctx, key)
		return err
	})
	return found, err
}

// Delete removes a key, if it is stored.
func (s *Store) Delete(ctx context.Context, key string) error {
	return withKey("deleting", key, func() error { return s.backend.Delete(ctx, key) })
}

// Scan yields the keys that q selects, in byte order, and stops at the first error.
func (s *Store) Scan(ctx context.Context, q Query) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		folder, slashed := strings.CutSuffix(q.Prefix, "/")
		if q.Prefix != "" && (!slashed || !validKey(folder)) {
			yield("", fmt.Errorf("listing blobs %q: %w", q.Prefix, fs.ErrInvalid))
			return
		}
		for key, err := range s.backend.Scan(ctx, q) {
			if err != nil {
				yield("", fmt.Errorf("listing blobs %s: %w", q.Prefix, err))
				return
			}
			if !yield(key, nil) {
				return
			}
		}
	}
}

// List returns every key beneath a prefix, in byte order.
func (s *Store) List(ctx context.Context, prefix string) ([]string, error) {
	return iters.Collect(s.Scan(ctx, Query{Prefix: prefix}))
}

func withKey(verb, key string, do func() error) error {
	if !validKey(key) {
		return fmt.Errorf("%s blob %q: %w", verb, key, fs.ErrInvalid)
	}
	if err := do(); err != nil {
		return fmt.Errorf("%s blob %s: %w", verb, key, err)
	}
	return nil
}

// A leading dot is reserved for the backends' own files. Windows reads \ and : as path syntax.
func validKey(key string) bool {
	return fs.ValidPath(key) && key[0] != '.' && !strings.ContainsAny(key, "\\:\x00")
}
