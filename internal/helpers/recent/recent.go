// Package recent has a map of bounded size.
package recent

import "sync"

// Map keeps at least the entries that were used last, and at most twice as many. It is safe for concurrent use.
type Map[K comparable, V any] struct {
	mu           sync.Mutex
	keep         int
	newer, older map[K]V
}

// New returns a map that keeps at least so many entries.
func New[K comparable, V any](keep int) *Map[K, V] { return &Map[K, V]{keep: keep, newer: map[K]V{}} }

// Get counts as a use.
func (m *Map[K, V]) Get(key K) (V, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, found := m.newer[key]
	if !found {
		if value, found = m.older[key]; found {
			m.put(key, value)
		}
	}
	return value, found
}

// Put may drop other entries.
func (m *Map[K, V]) Put(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.put(key, value)
}

func (m *Map[K, V]) put(key K, value V) {
	if m.newer[key] = value; len(m.newer) >= m.keep {
		m.newer, m.older = map[K]V{}, m.newer
	}
}
