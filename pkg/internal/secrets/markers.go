package secrets

import (
	"bytes"
	"slices"
)

// marker is a fixed text, of at least three bytes, that may be part of a secret's form.
type marker struct {
	text string
	rule Rule
	// match looks around a marker that is at text[start:end]. It returns the secret, or nil. To keep
	// the search linear, it reads a bounded amount, or stops before the next marker of its kind.
	match func(text []byte, start, end int) []byte
	// spreads is set if a copy of the secret would not be recognised by itself.
	spreads bool
}

// maxRead is how far from a marker or a flag its secret is read.
const maxRead = 512

const (
	markerHashBits = 16
	markerGroups   = 1024
)

// markers groups the markers by the hash of their first three bytes, and markerStarts has a bit for each hash.
var markers, markerStarts = func() (groups [markerGroups][]marker, starts [1 << markerHashBits / 64]uint64) {
	for _, m := range slices.Concat(tokenMarkers(), urlMarkers(), authorizationMarkers, scriptMarkers) {
		hash := markerHash(uint32(m.text[0])<<16 | uint32(m.text[1])<<8 | uint32(m.text[2]))
		groups[hash%markerGroups] = append(groups[hash%markerGroups], m)
		starts[hash/64] |= 1 << (hash % 64)
	}
	return groups, starts
}()

func markerHash(window uint32) uint32 { return window << 8 * 0x9E3779B1 >> (32 - markerHashBits) }

// findMarked looks for every marker in one pass. It returns false once found has.
func findMarked(text []byte, found func(Rule, []byte) bool) bool {
	var window uint32
	for i, c := range text {
		window = window<<8 | uint32(c)
		hash := markerHash(window)
		if markerStarts[hash/64]&(1<<(hash%64)) == 0 || i < 2 {
			continue
		}
		for _, m := range markers[hash%markerGroups] {
			if !hasPrefix(text[i-2:], m.text) {
				continue
			}
			secret := m.match(text, i-2, i-2+len(m.text))
			if len(secret) == 0 {
				continue
			}
			if m.spreads {
				secret = ifSpreads(secret)
			} else if m.rule != KeyID {
				secret = nil
			}
			if !found(m.rule, secret) {
				return false
			}
		}
	}
	return true
}

// charset is a set of bytes.
type charset [256]bool

func newCharset(characters string) *charset {
	var set charset
	for _, c := range []byte(characters) {
		set[c] = true
	}
	return &set
}

const (
	digitCharacters = "0123456789"
	lowerCharacters = "abcdefghijklmnopqrstuvwxyz"
	upperCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alnumCharacters = digitCharacters + lowerCharacters + upperCharacters
)

var (
	digitSet  = newCharset(digitCharacters)
	lowerSet  = newCharset(lowerCharacters)
	upperSet  = newCharset(upperCharacters)
	hexSet    = newCharset(digitCharacters + "abcdefABCDEF")
	base32Set = newCharset(digitCharacters + upperCharacters)
	alnumSet  = newCharset(alnumCharacters)
	dashedSet = newCharset(alnumCharacters + "-_")
	dottedSet = newCharset(alnumCharacters + "-_.~")
	base64Set = newCharset(alnumCharacters + "-_+/=")
	bearerSet = newCharset(alnumCharacters + "-_+/=.~")
	plainSet  = newCharset(lowerCharacters + "-_./")
)

// leading returns the start of text that is in the set, up to maxRead bytes.
func (s *charset) leading(text []byte) []byte {
	end := 0
	for end < min(len(text), maxRead) && s[text[end]] {
		end++
	}
	return text[:end]
}

// trailing returns the end of text that is in the set, up to maxRead bytes.
func (s *charset) trailing(text []byte) []byte {
	start := len(text)
	for start > max(0, len(text)-maxRead) && s[text[start-1]] {
		start--
	}
	return text[start:]
}

func (s *charset) anyIn(text []byte) bool {
	return slices.ContainsFunc(text, func(c byte) bool { return s[c] })
}

func (s *charset) allOf(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return !s[c] })
}

// isPlainName reports whether a value is such as "production" or "db-login", which other resources have in their names.
func isPlainName(value []byte) bool { return plainSet.allOf(value) }

// ifSpreads returns a secret that was recognised by its place, or nil if it is not to be looked for elsewhere.
func ifSpreads(secret []byte) []byte {
	if isPlainName(secret) {
		return nil
	}
	return secret
}

// AddRecognized records what a rule found.
func (c *Collector) AddRecognized(rule Rule, secret []byte) {
	switch rule {
	case KeyID:
	case Argument, KubernetesSecret, Authorization:
		// These places also hold the names and IDs of other resources.
		if secret = ifSpreads(secret); len(secret) >= minLength && !accessKeyID().Match(secret) {
			c.Presume(secret, MayIdentify)
		}
	default:
		c.Add(secret)
	}
}

// unlikeWords tells random text from words that are joined by punctuation.
func unlikeWords(text []byte) bool {
	const longWord = 16
	run, hasLower := 0, lowerSet.anyIn(text)
	for i, c := range text {
		run++
		if !alnumSet[c] {
			run = 0
		}
		if run == longWord || run > 1 && upperSet[c] && !lowerSet[text[i-1]] && hasLower {
			return true
		}
	}
	return upperSet.anyIn(text) && digitSet.anyIn(text)
}

// unlessPlaceholder returns a value that stands where a secret does, or nil if it only stands for one.
func unlessPlaceholder(value []byte) []byte {
	if isParameter(value) || !NameOfSecret.Hides(value) {
		return nil
	}
	return value
}

// isParameter reports whether a value is such as $1 or %s.
func isParameter(value []byte) bool { return len(value) == 2 && (value[0] == '$' || value[0] == '%') }

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// isOneOf ignores case.
func isOneOf(word []byte, words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return len(w) == len(word) && bytes.EqualFold(word, []byte(w)) })
}

func startsWord(text []byte, at int) bool { return at == 0 || !alnumSet[text[at-1]] }

// after returns as much of a text from some position as is read for one secret.
func after(text []byte, at int) []byte { return text[at:min(len(text), at+maxRead)] }
