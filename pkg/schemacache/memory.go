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
	underway map[string]*flight
}

type remembered struct {
	key   string
	value any
	size  int64
}

// flight is a load that others can wait for.
type flight struct {
	done  chan struct{}
	value any
}

func newMemory(maxBytes int64) *memory {
	return &memory{free: maxBytes, entries: map[string]*list.Element{}, underway: map[string]*flight{}}
}

func (m *memory) get(key string) (any, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lookUp(key)
}

func (m *memory) lookUp(key string) (any, bool) {
	e := m.entries[key]
	if e == nil {
		return nil, false
	}
	m.recent.MoveToFront(e)
	return e.Value.(remembered).value, true
}

func (m *memory) put(key string, value any, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.entries[key] != nil {
		return
	}
	added := remembered{key: key, value: value, size: int64(size) + entryOverhead}
	m.entries[key], m.free = m.recent.PushFront(added), m.free-added.size
	for m.free < 0 && m.recent.Len() > 0 {
		oldest := m.recent.Remove(m.recent.Back()).(remembered)
		delete(m.entries, oldest.key)
		m.free += oldest.size
	}
}

// load returns a key's value. Callers that miss together share one read. They do not share its
// failure, which may be no more than its own caller giving up.
func (m *memory) load(ctx context.Context, key string, read func() (value any, size int, err error)) (any, error) {
	for {
		m.mu.Lock()
		value, ok := m.lookUp(key)
		f, waiting := m.underway[key]
		if !ok && !waiting {
			f = &flight{done: make(chan struct{})}
			m.underway[key] = f
		}
		m.mu.Unlock()
		if ok {
			return value, nil
		}
		if !waiting {
			return m.lead(key, f, read)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-f.done:
			if f.value != nil {
				return f.value, nil
			}
		}
	}
}

func (m *memory) lead(key string, f *flight, read func() (any, int, error)) (any, error) {
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.underway, key)
		close(f.done)
	}()
	value, size, err := read()
	if err != nil {
		return nil, err
	}
	f.value = value
	m.put(key, value, size)
	return value, nil
}
