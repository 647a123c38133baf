package schemacache

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"
)

const (
	indexPrefix = "schemas/v1/index/"
	packPrefix  = "schemas/v1/packs/"
)

// digest names an object by its content: the start of its SHA-256.
type digest [12]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:len(digest{})])
}

func packKey(d digest) string { return fmt.Sprintf("%s%x", packPrefix, d) }

// indexName is what the key of an index says. A listing alone shows which schemas are current, so
// a render that has them in memory reads nothing else.
type indexName struct {
	key               string
	provider, version string
	// generation rises each time that a version's schemas are replaced, added to or deleted.
	generation int
}

// tombstone takes the place of the digest in the key of an empty object that marks a version as deleted.
const tombstone = "deleted"

func (n indexName) isTombstone() bool { return strings.HasSuffix(n.key, "_"+tombstone) }

func (n indexName) isCached() bool { return n.key != "" && !n.isTombstone() }

// newIndexName puts the provider's short name first, so that one listing finds it on every host
// and in every namespace. content is a digest in hex, or tombstone.
func newIndexName(provider, version string, generation int, content string) indexName {
	parts := strings.Split(provider, "/")
	key := fmt.Sprintf("%s%s/%s/%s_%d_%s", namePrefix(parts[2]), escape(parts[0]), escape(parts[1]), escape(version), generation, content)
	return indexName{key: key, provider: provider, version: version, generation: generation}
}

func namePrefix(name string) string { return indexPrefix + escape(name) + "/" }

func parseIndexName(key string) (name indexName, ok bool) {
	parts := strings.Split(strings.TrimPrefix(key, indexPrefix), "/")
	if len(parts) != 4 {
		return name, false
	}
	file := strings.Split(parts[3], "_")
	if len(file) != 3 || len(file[2]) != 2*len(digest{}) && file[2] != tombstone {
		return name, false
	}
	provider, errProvider := unescape(parts[1] + "/" + parts[2] + "/" + parts[0])
	version, errVersion := unescape(file[0])
	generation, errGeneration := strconv.Atoi(file[1])
	name = indexName{key: key, provider: provider, version: version, generation: generation}
	return name, cmp.Or(errProvider, errVersion, errGeneration) == nil && version != ""
}

// escape encodes capitals and punctuation, so that keys stay distinct on a case-insensitive disk.
func escape(text string) string {
	var out []byte
	for _, c := range []byte(text) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '.' {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, "!%02x", c)
		}
	}
	return string(out)
}

func unescape(text string) (string, error) {
	return url.PathUnescape(strings.ReplaceAll(text, "!", "%"))
}

// list returns the current index of each provider version beneath a prefix, the newest version first.
func (c *Cache) list(ctx context.Context, prefix string) ([]indexName, error) {
	names, err := c.listWithTombstones(ctx, prefix)
	return slices.DeleteFunc(names, indexName.isTombstone), err
}

func (c *Cache) listWithTombstones(ctx context.Context, prefix string) ([]indexName, error) {
	keys, err := c.store.List(ctx, prefix)
	if err != nil {
		return nil, fmt.Errorf("listing cached schemas: %w", err)
	}
	names := make([]indexName, 0, len(keys))
	for _, key := range slices.Backward(keys) {
		// Other keys, such as the files that a file browser leaves behind, are ignored.
		if name, ok := parseIndexName(key); ok {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b indexName) int {
		if a.version != b.version {
			return compareVersions(b.version, a.version)
		}
		return cmp.Or(strings.Compare(a.provider, b.provider), b.generation-a.generation, strings.Compare(a.key, b.key))
	})
	return slices.CompactFunc(names, func(a, b indexName) bool { return a.provider == b.provider && a.version == b.version }), nil
}

// find returns the zero name if the version has neither an index nor a tombstone.
func find(names []indexName, provider, version string) indexName {
	if at := slices.IndexFunc(names, func(n indexName) bool { return n.provider == provider && n.version == version }); at >= 0 {
		return names[at]
	}
	return indexName{}
}

func compareVersions(a, b string) int {
	return cmp.Or(semver.Compare("v"+a, "v"+b), strings.Compare(a, b))
}
