package jsonstate

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// Marks is what the versions of a state mark as sensitive, in a form that can be stored: it has keyed
// hashes in place of values. Each mark has a rank, which is text that sorts first for the newest version.
//
// It may be changed only while none of its [Secrets] is in use.
type Marks struct {
	key []byte
	// ranks has every mark, as docs/reference/storage.md describes it. The other fields are for finding them.
	ranks   map[string]string
	strings *secrets.Fingerprinted
	// places has the marks of each address and each output.
	places map[secrets.Digest][]place
}

// place is one mark. paths is unset for an output.
type place struct {
	mark  string
	paths scan.Value
}

// The first byte of a mark.
const (
	stringMark  = 's'
	addressMark = 'a'
	outputMark  = 'o'
)

// encodedDigest is the length of a digest in base64.
const encodedDigest = 22

var markEncoding = base64.RawURLEncoding

// NewMarks returns an empty collection. The key must be random, and the same for all marks that are put in it.
func NewMarks(key []byte) *Marks {
	return &Marks{key: slices.Clone(key), ranks: map[string]string{}, strings: secrets.NewFingerprinted(key), places: map[secrets.Digest][]place{}}
}

// All yields each mark with its rank.
func (m *Marks) All() iter.Seq2[string, string] { return maps.All(m.ranks) }

var errNotAMark = errors.New("it is not a mark")

// Put adds a mark that [Marks.All] gave. Of two ranks for one mark, the one that sorts first stays.
func (m *Marks) Put(mark, rank string) error {
	before, known := m.ranks[mark]
	if known && before <= rank {
		return nil
	}
	if len(mark) <= encodedDigest {
		return errNotAMark
	}
	if mark[0] == stringMark {
		var p secrets.Fingerprint
		data, err := markEncoding.DecodeString(mark[1:])
		if err == nil {
			_, err = binary.Decode(data, binary.BigEndian, &p)
		}
		if err != nil || !m.strings.Put(p, rank) {
			return errNotAMark
		}
	} else if !known {
		digest, err := markEncoding.DecodeString(mark[1 : 1+encodedDigest])
		p := place{mark: mark}
		if err == nil && mark[0] != outputMark {
			p.paths, err = scan.Parse([]byte(mark[1+encodedDigest:]))
		}
		if err != nil || len(digest) != len(secrets.Digest{}) {
			return errNotAMark
		}
		m.places[secrets.Digest(digest)] = append(m.places[secrets.Digest(digest)], p)
	}
	m.ranks[mark] = rank
	return nil
}

// Add puts in what a state marks. It leaves out what is hidden only because no schema describes it.
func (m *Marks) Add(s *State, rank string) (err error) {
	found := cmp.Or(s.certain(), s.strings())
	for _, p := range found.Fingerprints(m.key) {
		data, _ := binary.Append(nil, binary.BigEndian, p) // Its size is fixed.
		err = errors.Join(err, m.Put(string(stringMark)+markEncoding.EncodeToString(data), rank))
	}
	putPlace := func(kind byte, name string, paths []byte) {
		digest := secrets.Hash(m.key, kind, []byte(name))
		err = errors.Join(err, m.Put(string(kind)+markEncoding.EncodeToString(digest[:])+string(paths), rank))
	}
	for name := range s.secrets().outputs {
		putPlace(outputMark, name, nil)
	}
	// Most instances of a type share their parsed paths.
	search, written := &secrets.Searcher{Known: []*secrets.Set{found}}, map[scan.Value][]byte{}
	for address, objects := range s.secrets().paths {
		for _, paths := range objects {
			if written[paths] == nil {
				written[paths] = withoutSecretSteps(paths, search)
			}
			putPlace(addressMark, address, written[paths])
		}
	}
	return err
}

// withoutSecretSteps ends each path before a key that has a secret, or that is a whole element of a set.
// The path then marks the container.
func withoutSecretSteps(paths scan.Value, search *secrets.Searcher) []byte {
	separated := func(text []byte) []byte {
		if text[len(text)-1] != '[' {
			return append(text, ',')
		}
		return text
	}
	text := []byte("[")
	for path := range paths.Elements() {
		text = append(separated(text), '[')
		first := true
		for step := range path.Elements() {
			key := step.Get("value")
			if step.Get("type").String() != "get_attr" {
				key = key.Get("value")
			}
			if !first && (key.Len() > 0 || search.Check(key.Bytes()) != secrets.None) {
				break
			}
			text, first = step.AppendCompact(separated(text)), false
		}
		text = append(text, ']')
	}
	return append(text, ']')
}

// UpTo returns the marks whose ranks sort at or before one, which are those that a version of that rank must hide.
func (m *Marks) UpTo(rank string) *Secrets {
	return &Secrets{strings: m.strings.UpTo(rank), marks: m, rank: rank}
}

// Everything returns secrets that hide every value, for when there is no knowing what another version marks.
func Everything() *Secrets { return &Secrets{strings: secrets.Anything(), everything: true} }

// storedPaths returns the paths of each stored mark of an address or an output.
func (s *Secrets) storedPaths(kind byte, name string) (all []scan.Value) {
	if s.marks == nil || len(s.marks.places) == 0 {
		return nil
	}
	for _, p := range s.marks.places[secrets.Hash(s.marks.key, kind, []byte(name))] {
		if s.marks.ranks[p.mark] <= s.rank {
			all = append(all, p.paths)
		}
	}
	return all
}

func (s *Secrets) pathsAt(address string) []scan.Value {
	if s.marks != nil {
		return s.storedPaths(addressMark, address)
	}
	return s.paths[address]
}

func (s *Secrets) marksOutput(name string) bool {
	return s.everything || s.outputs[name] || s.storedPaths(outputMark, name) != nil
}

// IsPartial reports whether any instance lacks a schema that fits.
func (s *State) IsPartial() bool { return s.job.isPartial() }

func (j *job) isPartial() bool {
	return slices.ContainsFunc(j.results, func(r result) bool { return r.method.fidelity() == Partial })
}
