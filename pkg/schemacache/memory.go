package schemacache

import (
	"container/list"
	"context"
	"sync"
)

// entryOverhead is about what the bookkeeping for one entry takes.
const entryOverhead = 256

// memory keeps the most recently used values, up to a number of bytes.
type memory struct {
	mu       sync.Mutex
	free     int64
	entries  map[string]*list.Element
	recent   list.List
	underway map[string]*remembered
}

type remembered struct {
	key   string
	value any
	size  int64
	// done is closed when the load ends. A failed load leaves value nil.
	done chan struct{}
}

func newMemory(maxBytes int64) *memory {
	return &memory{free: maxBytes, entries: map[string]*list.Element{}, underway: map[string]*remembered{}}
}

// load returns a key's value, and calls read if it is not in memory. Concurrent misses share one
// read. They do not share its error, which may only mean that the first caller's context ended.
func (m *memory) load(ctx context.Context, key string, read func() (value any, size int, err error)) (any, error) {
	for {
		m.mu.Lock()
		if e := m.entries[key]; e != nil {
			m.recent.MoveToFront(e)
			m.mu.Unlock()
			return e.Value.(*remembered).value, nil
		}
		pending := m.underway[key]
		if pending == nil {
			pending = &remembered{key: key, done: make(chan struct{})}
			m.underway[key] = pending
			m.mu.Unlock()
			return m.fill(pending, read)
		}
		m.mu.Unlock()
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

func (m *memory) fill(e *remembered, read func() (any, int, error)) (any, error) {
	defer m.finish(e) // A read that panics must also release those who wait for it.
	value, size, err := read()
	if err == nil {
		e.value, e.size = value, int64(size)+entryOverhead
	}
	return e.value, err
}

// finish ends an entry's load. If the load succeeded, it keeps the entry and evicts the oldest as needed.
func (m *memory) finish(e *remembered) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.underway, e.key)
	close(e.done)
	if e.value == nil {
		return
	}
	m.entries[e.key] = m.recent.PushFront(e)
	m.free -= e.size
	for m.free < 0 && m.recent.Len() > 0 {
		oldest := m.recent.Remove(m.recent.Back()).(*remembered)
		delete(m.entries, oldest.key)
		m.free += oldest.size
	}
}
