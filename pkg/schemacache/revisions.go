package schemacache

import (
	"context"
	"fmt"
	"strings"
)

// Revision identifies what is cached of one provider version.
type Revision struct {
	Provider string `json:"provider"`
	Version  string `json:"version"`
	// ID changes whenever the version's schemas are replaced or added to, or are deleted and imported again.
	ID string `json:"id"`
	// Supersedes is set if the version had an earlier revision, which a poll may have missed.
	Supersedes bool `json:"supersedes,omitempty"`
}

// Revisions returns the cached versions of the providers whose address ends in a name, such as
// "aws", or of all for "". The order is stable. It lists the store once and reads nothing, so it
// can be polled to learn that a render might now give another result.
func (c *Cache) Revisions(ctx context.Context, name string) ([]Revision, error) {
	return revisions(ctx, name, c.list)
}

// RevisionsWithDeleted is Revisions with one more for each version that has been deleted.
func (c *Cache) RevisionsWithDeleted(ctx context.Context, name string) ([]Revision, error) {
	return revisions(ctx, name, c.listWithTombstones)
}

func revisions(ctx context.Context, name string, list func(context.Context, string) ([]indexName, error)) ([]Revision, error) {
	prefix := indexPrefix
	if name != "" {
		prefix = namePrefix(name)
	}
	names, err := list(ctx, prefix)
	return revisionsOf(names), err
}

func revisionsOf(names []indexName) []Revision {
	found := make([]Revision, len(names))
	for i, name := range names {
		found[i] = Revision{Provider: name.provider, Version: name.version, ID: name.key[strings.LastIndex(name.key, "_")+1:], Supersedes: name.generation > 1}
		if found[i].Supersedes {
			found[i].ID += fmt.Sprint(".", name.generation)
		}
	}
	return found
}
