// Package secrets finds secrets inside strings: copies of known ones, however they are encoded, and
// those that anyone would recognise. docs/reference/redaction.md lists the rules.
package secrets

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// minLength is the fewest characters in a secret. Shorter strings turn up everywhere by chance.
	minLength = 8
	// maxCompared is how many bytes of a long secret are enough to count as a copy. It keeps a
	// search linear however repetitive the text is.
	maxCompared = 1024
)

// Collector gathers secrets from many goroutines. The zero value is ready to use.
type Collector struct {
	mutex sync.Mutex
	// doubts has each secret, with the doubts that were given every time that it was added.
	doubts                         map[string]Doubt
	public, identifiers, generated []string
	// ownKeyIDs has the IDs of keys that are in the IDs of objects.
	ownKeyIDs []string
}

// Add records a sensitive string, if it is long enough to look for.
func (c *Collector) Add(secret []byte) { c.Presume(secret, 0) }

// Exempt records a string that is public.
func (c *Collector) Exempt(text []byte) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.public = append(c.public, string(comparedPart(text)))
}

// Presume is Add for a string that may turn out to be no secret.
func (c *Collector) Presume(secret []byte, doubt Doubt) {
	secret = comparedPart(secret)
	if utf8.RuneCount(secret) < minLength {
		return
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.doubts == nil {
		c.doubts = map[string]Doubt{}
	}
	if was, known := c.doubts[string(secret)]; !known {
		c.doubts[string(secret)] = doubt
	} else if was&doubt != was {
		c.doubts[string(secret)] = was & doubt
	}
}

// comparedPart leaves out the white space at the ends, such as a file's last newline, which a copy may lack.
func comparedPart(secret []byte) []byte {
	if trimmed := bytes.TrimSpace(secret); utf8.RuneCount(trimmed[:min(len(trimmed), maxCompared)]) >= minLength {
		secret = trimmed
	}
	return secret[:min(len(secret), maxCompared)]
}

// Set returns the secrets, ready to search for. Nothing may be added after it.
func (c *Collector) Set() *Set {
	c.dropDoubted()
	texts := slices.Collect(maps.Keys(c.doubts))
	for _, text := range texts {
		// Form encoding can change the spaces alone, which leaves no sign that there is anything to decode.
		if strings.Contains(text, " ") {
			texts = append(texts, strings.ReplaceAll(text, " ", "+"))
		}
	}
	slices.Sort(texts)
	s := &Set{sorted: make([][]byte, 0, len(texts)), ownKeyIDs: slices.Sorted(slices.Values(c.ownKeyIDs))}
	for _, text := range texts {
		if secret := []byte(text); len(s.sorted) == 0 || !bytes.HasPrefix(secret, s.sorted[len(s.sorted)-1]) {
			s.sorted = append(s.sorted, secret)
			s.lacksASCII = s.lacksASCII || !hasASCIIRun(secret)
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

// Set is the secrets of a state, or of one instance.
type Set struct {
	// No secret in sorted is a prefix of another. So the only one that can be a prefix of a text is
	// the last that sorts at or before it.
	sorted [][]byte
	// starts has a bit for the hash of each secret's first eight bytes, to rule out most positions.
	starts []uint64
	shift  int
	// lacksASCII is set if some secret has no minLength ASCII bytes in a row.
	lacksASCII bool
	// ownKeyIDs is sorted.
	ownKeyIDs []string
	// matches is set, in place of sorted, if the secrets themselves are not known.
	matches func(text []byte) bool

	documentsOnce sync.Once
	documents     *Set
}

func hasASCIIRun(text []byte) bool {
	run := 0
	for _, c := range text {
		run++
		if c >= utf8.RuneSelf {
			run = 0
		}
		if run == minLength {
			return true
		}
	}
	return false
}

func (s *Set) hash(text []byte) uint64 {
	return binary.LittleEndian.Uint64(text) * 0x9E3779B97F4A7C15 >> (s.shift & 63)
}

// In reports whether text contains a secret as it is. A nil set has none.
func (s *Set) In(text []byte) bool {
	if s == nil || len(s.sorted) == 0 {
		return s != nil && s.matches != nil && s.matches(text)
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

// Without returns the secrets that a search for the other set would not find. other may be nil.
func (s *Set) Without(other *Set) (rest *Set, count int) {
	var c Collector
	for _, secret := range s.sorted {
		if !other.In(secret) {
			c.Add(secret)
		}
	}
	return c.Set(), len(c.doubts)
}
