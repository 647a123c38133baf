package schemacache

import "context"

// Revision identifies what is cached of one provider version.
type Revision struct {
	Provider string `json:"provider"`
	Version  string `json:"version"`
	// ID changes whenever the version's schemas are replaced or added to.
	ID string `json:"id"`
}

// Revisions returns the cached versions of the providers whose address ends in a name, such as
// "aws", or of all for "". The order is stable. It lists the store once and reads nothing, so it
// can be polled to learn that a render might now give another result.
func (c *Cache) Revisions(ctx context.Context, name string) ([]Revision, error) {
	prefix := indexPrefix
	if name != "" {
		prefix = namePrefix(name)
	}
	names, err := c.list(ctx, prefix)
	revisions := make([]Revision, len(names))
	for i, name := range names {
		revisions[i] = Revision{Provider: name.provider, Version: name.version, ID: name.key[len(name.key)-2*len(digest{}):]}
	}
	return revisions, err
}
