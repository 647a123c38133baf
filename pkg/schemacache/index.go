package schemacache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"hash/fnv"
	"iter"
	"maps"
	"slices"
	"sort"

	"github.com/statemill/statemill/pkg/internal/schema"
)

// The first bytes of each kind of object. The digit is the format's version.
const (
	indexMagic = "smindex1"
	packMagic  = "smpack1\n"
)

var errDamaged = errors.New("it is damaged")

// appendChecksum ends an object with its checksum.
func appendChecksum(object []byte) []byte {
	return binary.BigEndian.AppendUint32(object, crc32.ChecksumIEEE(object))
}

// verifyChecksum checks an object, and returns it without its checksum.
func verifyChecksum(object []byte, magic string) ([]byte, error) {
	end := len(object) - crc32.Size
	if end < len(magic) || !bytes.HasPrefix(object, []byte(magic)) ||
		crc32.ChecksumIEEE(object[:end]) != binary.BigEndian.Uint32(object[end:]) {
		return nil, errDamaged
	}
	return object[:end], nil
}

// nameHash represents a schema's name in an index. Its first byte is the role. Its size is fixed,
// so that an index can be searched without decoding it.
type nameHash [9]byte

func hashName(name schema.Name) nameHash {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name.Type))
	hash := nameHash{byte(name.Role)}
	binary.BigEndian.PutUint64(hash[1:], h.Sum64())
	return hash
}

func (h nameHash) role() schema.Role { return schema.Role(h[0]) }

func sortedNames[V any](m map[nameHash]V) []nameHash {
	return slices.SortedFunc(maps.Keys(m), func(a, b nameHash) int { return bytes.Compare(a[:], b[:]) })
}

// location holds a schema's ID, and where its record is stored.
type location struct {
	id     schema.ID
	pack   digest
	offset uint32
}

// The offsets within a row of an index, after the name's hash.
const (
	rowID     = len(nameHash{})
	rowPack   = rowID + len(schema.ID{})
	rowOffset = rowPack + 2
	rowSize   = rowOffset + 4
)

// index lists one provider version's schemas.
type index struct {
	source      string
	size        int64
	packs, rows []byte
}

// encodeIndex returns an index's stored form. added is the size of the packs written for this version.
func encodeIndex(locations map[nameHash]location, source string, added int) []byte {
	var packs, rows []byte
	numbers := map[digest]uint16{}
	for _, name := range sortedNames(locations) {
		p := locations[name]
		if _, known := numbers[p.pack]; !known {
			numbers[p.pack], packs = uint16(len(numbers)), append(packs, p.pack[:]...)
		}
		rows = append(append(rows, name[:]...), p.id[:]...)
		rows = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(rows, numbers[p.pack]), p.offset)
	}
	out := binary.BigEndian.AppendUint32([]byte(indexMagic), uint32(added))
	return appendChecksum(append(appendSized(appendSized(out, []byte(source)), packs), rows...))
}

func appendSized(out, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(out, uint32(len(data))), data...)
}

func cutSized(data []byte) (sized, rest []byte, ok bool) {
	if len(data) < 4 || uint64(binary.BigEndian.Uint32(data)) > uint64(len(data)-4) {
		return nil, nil, false
	}
	end := 4 + int(binary.BigEndian.Uint32(data))
	return data[4:end], data[end:], true
}

func parseIndex(object []byte) (*index, error) {
	body, err := verifyChecksum(object, indexMagic)
	body = bytes.TrimPrefix(body, []byte(indexMagic))
	if err != nil || len(body) < 4 {
		return nil, errDamaged
	}
	source, rest, _ := cutSized(body[4:])
	packs, rows, ok := cutSized(rest)
	if !ok || len(rows)%rowSize != 0 {
		return nil, errDamaged
	}
	size := int64(binary.BigEndian.Uint32(body)) + int64(len(object))
	return &index{source: string(source), size: size, packs: packs, rows: rows}, nil
}

// row decodes a row. If its pack number is out of range, the digest is zero, and reading that pack fails.
func (x *index) row(n int) (nameHash, location) {
	row := x.rows[n*rowSize:][:rowSize]
	p := location{id: schema.ID(row[rowID:]), offset: binary.BigEndian.Uint32(row[rowOffset:])}
	if at := int(binary.BigEndian.Uint16(row[rowPack:])) * len(digest{}); at < len(x.packs) {
		copy(p.pack[:], x.packs[at:])
	}
	return nameHash(row), p
}

func (x *index) all() iter.Seq2[nameHash, location] {
	return func(yield func(nameHash, location) bool) {
		for n := 0; n < len(x.rows)/rowSize && yield(x.row(n)); n++ {
		}
	}
}

// find returns the zero location for a name that the index lacks.
func (x *index) find(name nameHash) (p location) {
	n, found := sort.Find(len(x.rows)/rowSize, func(n int) int { return bytes.Compare(name[:], x.rows[n*rowSize:][:len(name)]) })
	if found {
		_, p = x.row(n)
	}
	return p
}

func (x *index) entry(name indexName) Entry {
	entry := Entry{Provider: name.provider, Version: name.version, Source: x.source, Size: x.size}
	for hash := range x.all() {
		if hash.role() != schema.Identity {
			entry.Types++
		}
	}
	return entry
}
