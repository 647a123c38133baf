package ledger

import (
	"cmp"
	"context"
	"io"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
)

// SchemasFolder is where package schemacache lists what it has.
const SchemasFolder = "schemas/v1/index/"

// maxRememberedKeys bounds the memory for one folder. A larger one is listed each time.
const maxRememberedKeys = 250_000

// Listings is a blob store that remembers the listings of the folders that are listed often and change seldom.
// A write to one of them is noted in the ledger before it returns, so every replica sees it at once.
// A write by a process that has no ledger is seen when the listing expires.
type Listings struct {
	blobstore.Backend
	maxAge  time.Duration
	ledger  atomic.Pointer[Ledger]
	folders map[string]*atomic.Pointer[listing]
}

type listing struct {
	began  time.Time
	change folderChange
	keys   []string
}

// folderChange identifies the last change to a folder, even if NATS has lost the register since.
type folderChange struct {
	seq  uint64
	time int64
}

// NewListings returns a store that remembers nothing until Start is called.
func NewListings(backend blobstore.Backend, maxAge time.Duration) *Listings {
	return &Listings{Backend: backend, maxAge: maxAge, folders: map[string]*atomic.Pointer[listing]{SchemasFolder: {}, catalog.WantedDir: {}, catalog.FailedDir: {}}}
}

// Start takes the ledger, which can be opened only once there is a store.
func (s *Listings) Start(l *Ledger) { s.ledger.Store(l) }

func folderSubject(folder string) string {
	name, _, _ := strings.Cut(folder, "/")
	return registerPrefix + "folder." + name
}

// NoteFolderChange makes every replica list a folder again.
func (l *Ledger) NoteFolderChange(ctx context.Context, folder string) error {
	return l.publishTime(ctx, folderSubject(folder))
}

// folderOf returns a nil ledger for a key that is in no remembered folder.
func (s *Listings) folderOf(key string) (string, *Ledger) {
	for folder := range s.folders {
		if strings.HasPrefix(key, folder) {
			return folder, s.ledger.Load()
		}
	}
	return "", nil
}

// noted is called after a write. One that failed may have taken effect too.
func (s *Listings) noted(ctx context.Context, key string, err error) error {
	if folder, l := s.folderOf(key); l != nil {
		return cmp.Or(l.NoteFolderChange(ctx, folder), err)
	}
	return err
}

// Write implements blobstore.Backend.
func (s *Listings) Write(ctx context.Context, key string, r io.Reader) error {
	return s.noted(ctx, key, s.Backend.Write(ctx, key, r))
}

// Create implements blobstore.Backend.
func (s *Listings) Create(ctx context.Context, key string, r io.Reader) error {
	return s.noted(ctx, key, s.Backend.Create(ctx, key, r))
}

// Delete implements blobstore.Backend.
func (s *Listings) Delete(ctx context.Context, key string) error {
	return s.noted(ctx, key, s.Backend.Delete(ctx, key))
}

// Scan implements blobstore.Backend. Only a scan of a whole folder is remembered, so no answer is older than one that came before.
func (s *Listings) Scan(ctx context.Context, q blobstore.Query) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		folder, l := s.folderOf(q.Prefix)
		fresh := &listing{began: time.Now()}
		if l == nil || q.Shallow || !l.readChange(ctx, folder, &fresh.change) {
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

// readChange reports whether NATS answered. Listing a folder does not have to wait for that.
func (l *Ledger) readChange(ctx context.Context, folder string, change *folderChange) bool {
	if !l.Connected() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	msg, err := lastMessage(ctx, l.registers, folderSubject(folder))
	if msg != nil {
		*change = folderChange{msg.Sequence, msg.Time.UnixNano()}
	}
	return err == nil
}

func selected(keys []string, q blobstore.Query) []string {
	start, _ := slices.BinarySearch(keys, max(q.Prefix, q.After+"\x00"))
	end, _ := slices.BinarySearch(keys, strings.TrimSuffix(q.Prefix, "/")+"0") // In ASCII, 0 follows the slash.
	return keys[min(start, end):end]
}
