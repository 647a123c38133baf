package schemacache

import (
	"container/list"
	"context"
	"sync"
)

// entryOverhead is about what the bookkeeping for one entry takes.
const entryOverhead = 256

// lru keeps the most recently used values, up to a number of bytes.
type lru struct {
	mu      sync.Mutex
	free    int64
	entries map[string]*list.Element
	recent  list.List
	loading map[string]*lruEntry
}

type lruEntry struct {
	key   string
	value any
	size  int64
	// done is closed when the load ends. A failed load leaves value nil.
	done chan struct{}
}

func newLRU(maxBytes int64) *lru {
	return &lru{free: maxBytes, entries: map[string]*list.Element{}, loading: map[string]*lruEntry{}}
}

// load returns a key's value, and calls read if it is not in memory. Concurrent misses share one
// read. They do not share its error, which may only mean that the first caller's context ended.
func (l *lru) load(ctx context.Context, key string, read func() (value any, size int, err error)) (any, error) {
	for {
		l.mu.Lock()
		if e := l.entries[key]; e != nil {
			l.recent.MoveToFront(e)
			l.mu.Unlock()
			return e.Value.(*lruEntry).value, nil
		}
		pending := l.loading[key]
		if pending == nil {
			pending = &lruEntry{key: key, done: make(chan struct{})}
			l.loading[key] = pending
			l.mu.Unlock()
			return l.fill(pending, read)
		}
		l.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-pending.done:
			if pending.value != nil {
				return pending.value, nil
			}
		}
	}
}

func (l *lru) fill(e *lruEntry, read func() (any, int, error)) (any, error) {
	defer l.finish(e) // A read that panics must also release those who wait for it.
	value, size, err := read()
	if err == nil {
		e.value, e.size = value, int64(size)+entryOverhead
	}
	return e.value, err
}

// finish ends an entry's load. If the load succeeded, it keeps the entry and evicts the oldest as needed.
func (l *lru) finish(e *lruEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.loading, e.key)
	close(e.done)
	if e.value == nil {
		return
	}
	l.entries[e.key] = l.recent.PushFront(e)
	l.free -= e.size
	for l.free < 0 && l.recent.Len() > 0 {
		oldest := l.recent.Remove(l.recent.Back()).(*lruEntry)
		delete(l.entries, oldest.key)
		l.free += oldest.size
	}
}
