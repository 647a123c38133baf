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
}

type lruEntry struct {
	key  string
	size int64
	// value is nil until a load succeeds. Whoever has sent to turn may use it.
	value any
	turn  chan struct{}
}

// load returns a key's value, and calls read if it is not in memory. Concurrent misses share one
// read. They do not share its error, which may only mean that the first caller's context ended.
func (l *lru) load(ctx context.Context, key string, read func() (value any, size int, err error)) (any, error) {
	l.mu.Lock()
	element := l.entries[key]
	if element == nil {
		element = l.recent.PushFront(&lruEntry{key: key, turn: make(chan struct{}, 1)})
		l.entries[key] = element
	}
	l.recent.MoveToFront(element)
	l.mu.Unlock()

	e := element.Value.(*lruEntry)
	select {
	case e.turn <- struct{}{}:
		defer func() { <-e.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if e.value == nil {
		value, size, err := read()
		if err != nil {
			return nil, err
		}
		e.value = value
		l.charge(e, element, int64(size)+entryOverhead)
	}
	return e.value, nil
}

// charge counts a loaded entry's size, unless the entry was evicted meanwhile, and evicts the oldest as needed.
func (l *lru) charge(e *lruEntry, element *list.Element, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[e.key] == element {
		e.size, l.free = size, l.free-size
	}
	for l.free < 0 && l.recent.Len() > 0 {
		oldest := l.recent.Remove(l.recent.Back()).(*lruEntry)
		delete(l.entries, oldest.key)
		l.free += oldest.size
	}
}
