// Package listings caches the blob store's listings of a few folders.
package listings

import (
	"cmp"
	"context"
	"io"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/store/register"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
)

// SchemasFolder is where package schemacache lists what it has.
const SchemasFolder = "schemas/v1/index/"

// maxRememberedKeys bounds the memory for one folder. A larger one is listed each time.
const maxRememberedKeys = 250_000

// Store is a blob store that remembers the listings of the folders that are listed often and change seldom.
// A write to one of them is noted in a register before it returns, so every replica sees it at once.
// A write by a process that has no NATS is seen when the listing expires.
type Store struct {
	blobstore.Backend
	maxAge    time.Duration
	registers atomic.Pointer[register.Registers]
	folders   map[string]*atomic.Pointer[listing]
}

type listing struct {
	began  time.Time
	change register.Mark
	keys   []string
}

// New returns a store that remembers nothing until Start is called.
func New(backend blobstore.Backend, maxAge time.Duration) *Store {
	return &Store{Backend: backend, maxAge: maxAge, folders: map[string]*atomic.Pointer[listing]{SchemasFolder: {}, catalog.WantedDir: {}, catalog.FailedDir: {}}}
}

// Start takes the registers, which can be opened only once there is a store.
func (s *Store) Start(registers *register.Registers) { s.registers.Store(registers) }

// folderOf returns nil registers for a key that is in no remembered folder.
func (s *Store) folderOf(key string) (string, *register.Registers) {
	for folder := range s.folders {
		if strings.HasPrefix(key, folder) {
			return folder, s.registers.Load()
		}
	}
	return "", nil
}

// noted is called after a write. One that failed may have taken effect too.
func (s *Store) noted(ctx context.Context, key string, err error) error {
	if folder, registers := s.folderOf(key); registers != nil {
		return cmp.Or(registers.FolderChanged(folder).Note(ctx), err)
	}
	return err
}

// Write implements blobstore.Backend.
func (s *Store) Write(ctx context.Context, key string, r io.Reader) error {
	return s.noted(ctx, key, s.Backend.Write(ctx, key, r))
}

// Create implements blobstore.Backend.
func (s *Store) Create(ctx context.Context, key string, r io.Reader) error {
	return s.noted(ctx, key, s.Backend.Create(ctx, key, r))
}

// Delete implements blobstore.Backend.
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.noted(ctx, key, s.Backend.Delete(ctx, key))
}

// Scan implements blobstore.Backend. Only a scan of a whole folder is remembered, so no answer is older than one that came before.
func (s *Store) Scan(ctx context.Context, q blobstore.Query) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		folder, registers := s.folderOf(q.Prefix)
		fresh, answered := &listing{began: time.Now()}, false
		if registers != nil && !q.Shallow {
			fresh.change, answered = registers.FolderChanged(folder).Last(ctx)
		}
		if !answered {
			s.Backend.Scan(ctx, q)(yield)
			return
		}
		old := s.folders[folder].Load()
		if old != nil && old.change == fresh.change && time.Since(old.began) < s.maxAge {
			iters.Of(selected(old.keys, q), nil)(yield)
			return
		}
		whole := q.Prefix == folder && q.After <= folder
		// Each render lists a part of the schemas, and there are few enough to list them all for it.
		if !whole && folder == SchemasFolder {
			keys, err := iters.Collect(s.Scan(ctx, blobstore.Query{Prefix: folder}))
			iters.Of(selected(keys, q), err)(yield)
			return
		}
		for key, err := range s.Backend.Scan(ctx, q) {
			if !yield(key, err) || err != nil {
				return
			}
			if whole = whole && len(fresh.keys) < maxRememberedKeys; whole {
				fresh.keys = append(fresh.keys, key)
			}
		}
		for whole && (old == nil || old.began.Before(fresh.began)) && !s.folders[folder].CompareAndSwap(old, fresh) {
			old = s.folders[folder].Load()
		}
	}
}

func selected(keys []string, q blobstore.Query) []string {
	start, _ := slices.BinarySearch(keys, max(q.Prefix, q.After+"\x00"))
	end, _ := slices.BinarySearch(keys, strings.TrimSuffix(q.Prefix, "/")+"0") // In ASCII, 0 follows the slash.
	return keys[min(start, end):end]
}
