package secrets

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// tagBits is enough to rule out most positions in a text, and too few to confirm a guess at a secret's first bytes.
const tagBits = 20

// Digest is a keyed hash.
type Digest [16]byte

// Hash is HMAC-SHA-256, cut short. kind keeps the hashes of secrets, addresses and outputs apart.
func Hash(key []byte, kind byte, text []byte) Digest {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte{kind})
	mac.Write(text)
	return Digest(mac.Sum(nil))
}

// Fingerprint is enough to find a secret inside a text, without holding the secret.
type Fingerprint struct {
	// Tag is a short keyed hash of the secret's first minLength bytes.
	Tag        uint32
	Length     uint16
	LacksASCII bool
	// SpansFields is set for what Set.Documents has.
	SpansFields bool
	Digest      Digest
}

// tagger makes tags with one multiplication, since a search needs one for each position.
type tagger struct{ offset, factor uint64 }

func newTagger(key []byte) tagger {
	d := Hash(key, 't', nil)
	return tagger{binary.LittleEndian.Uint64(d[:8]), binary.LittleEndian.Uint64(d[8:]) | 1}
}

func (t tagger) tag(text []byte) uint32 {
	return uint32((binary.LittleEndian.Uint64(text) ^ t.offset) * t.factor >> (64 - tagBits))
}

// Fingerprints returns one for each of the set's secrets.
func (s *Set) Fingerprints(key []byte) []Fingerprint {
	t, all := newTagger(key), make([]Fingerprint, len(s.sorted))
	for n, secret := range s.sorted {
		all[n] = Fingerprint{t.tag(secret), uint16(len(secret)), !hasASCIIRun(secret), spansFields(secret), Hash(key, 's', secret)}
	}
	return all
}

// Fingerprinted is secrets that are known only by their fingerprints. Each has a rank, which is any text.
type Fingerprinted struct {
	key    []byte
	tagger tagger
	// tags has a bit for each key of lengths.
	tags       []uint64
	lengths    map[uint32][]uint16
	ranks      map[Digest]string
	lacksASCII bool
	documents  map[Digest]string
}

// NewFingerprinted returns an empty collection.
func NewFingerprinted(key []byte) *Fingerprinted {
	return &Fingerprinted{key: bytes.Clone(key), tagger: newTagger(key), lengths: map[uint32][]uint16{}, ranks: map[Digest]string{}, documents: map[Digest]string{}}
}

// Put adds a secret, or changes its rank. It reports false if the fingerprint is not one that a Set could give.
func (f *Fingerprinted) Put(p Fingerprint, rank string) bool {
	if p.Tag >= 1<<tagBits || p.Length < minLength {
		return false
	}
	if f.tags == nil {
		f.tags = make([]uint64, 1<<tagBits/64)
	}
	f.tags[p.Tag/64] |= 1 << (p.Tag % 64)
	if !slices.Contains(f.lengths[p.Tag], p.Length) {
		f.lengths[p.Tag] = append(f.lengths[p.Tag], p.Length)
	}
	if p.SpansFields {
		f.documents[p.Digest] = rank
	}
	f.ranks[p.Digest], f.lacksASCII = rank, f.lacksASCII || p.LacksASCII
	return true
}

// UpTo returns the secrets whose ranks sort at or before one. It copies nothing.
func (f *Fingerprinted) UpTo(rank string) *Set {
	if len(f.ranks) == 0 {
		return new(Set)
	}
	s := &Set{lacksASCII: f.lacksASCII, matches: func(text []byte) bool { return f.in(text, f.ranks, rank) }}
	if len(f.documents) > 0 {
		s.documents = &Set{matches: func(text []byte) bool { return f.in(text, f.documents, rank) }}
	}
	return s
}

func (f *Fingerprinted) in(text []byte, ranks map[Digest]string, upTo string) bool {
	for ; len(text) >= minLength; text = text[1:] {
		tag := f.tagger.tag(text)
		if f.tags[tag/64]&(1<<(tag%64)) == 0 {
			continue
		}
		for _, length := range f.lengths[tag] {
			if int(length) > len(text) {
				continue
			}
			if rank, found := ranks[Hash(f.key, 's', text[:length])]; found && rank <= upTo {
				return true
			}
		}
	}
	return false
}

// Anything returns a set that is in every text, for when there is no knowing what is secret.
func Anything() *Set {
	always := func([]byte) bool { return true }
	return &Set{matches: always, documents: &Set{matches: always}}
}
