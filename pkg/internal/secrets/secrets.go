// Package secrets finds copies of sensitive strings inside other strings.
package secrets

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/statemill/statemill/pkg/internal/scan"
)

const (
	// minLength is the fewest characters in a secret. Shorter strings turn up everywhere by chance.
	minLength = 8
	// maxCompared is how many bytes of a long secret are enough to count as a copy. It keeps a
	// search linear however repetitive the text is.
	maxCompared = 1024
)

// Collector gathers secrets. The zero value is ready to use.
type Collector struct {
	seen    map[string]struct{}
	escaped []byte
}

// Add records a sensitive string, if it is long enough to look for.
func (c *Collector) Add(secret []byte) {
	secret = secret[:min(len(secret), maxCompared)]
	if utf8.RuneCount(secret) < minLength {
		return
	}
	if _, known := c.seen[string(secret)]; known {
		return
	}
	if c.seen == nil {
		c.seen = map[string]struct{}{}
	}
	c.seen[string(secret)] = struct{}{}
	// Secrets are often copied into policies and container definitions by jsonencode.
	c.escaped = scan.AppendEscaped(c.escaped[:0], secret)
	if len(c.escaped) != len(secret) {
		c.seen[string(c.escaped[:min(len(c.escaped), maxCompared)])] = struct{}{}
	}
}

// Set returns the secrets so far, ready to search for.
func (c *Collector) Set() *Set {
	s := &Set{sorted: make([][]byte, 0, len(c.seen))}
	for _, text := range slices.Sorted(maps.Keys(c.seen)) {
		if secret := []byte(text); len(s.sorted) == 0 || !bytes.HasPrefix(secret, s.sorted[len(s.sorted)-1]) {
			s.sorted = append(s.sorted, secret)
		}
	}
	// At 128 bits or more for each secret, fewer than one position in a hundred is a false positive.
	width := bits.Len(uint(len(s.sorted))) + 7
	s.shift, s.starts = 64-width, make([]uint64, 1<<width/64)
	for _, secret := range s.sorted {
		bit := s.hash(secret)
		s.starts[bit/64] |= 1 << (bit % 64)
	}
	return s
}

// Set is the secrets of one or more states.
type Set struct {
	// No secret in sorted is a prefix of another. So the only one that can be a prefix of a text is
	// the last that sorts at or before it.
	sorted [][]byte
	// starts has a bit for the hash of each secret's first eight bytes, to rule out most positions.
	starts []uint64
	shift  int
	// also is searched too, if it is set.
	also *Set
}

// With returns a set that has the secrets of both. s must come straight from a Collector.
func (s *Set) With(other *Set) *Set {
	both := *s
	both.also = other
	return &both
}

func (s *Set) hash(text []byte) uint64 {
	return binary.LittleEndian.Uint64(text) * 0x9E3779B97F4A7C15 >> (s.shift & 63)
}

// In reports whether text contains a secret.
func (s *Set) In(text []byte) bool {
	if s.also != nil && s.also.In(text) {
		return true
	}
	if len(s.sorted) == 0 {
		return false
	}
	for ; len(text) >= minLength; text = text[1:] {
		if bit := s.hash(text); s.starts[bit/64]&(1<<(bit%64)) == 0 {
			continue
		}
		at, found := slices.BinarySearchFunc(s.sorted, text, bytes.Compare)
		if found || at > 0 && bytes.HasPrefix(text, s.sorted[at-1]) {
			return true
		}
	}
	return false
}
