package source

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/blobstore/bucket"
)

// Bucket is every version of the state objects in an S3 bucket, or the current ones in another kind.
type Bucket struct {
	Bucket *bucket.Bucket
	Naming Naming
}

// List implements Source.
func (b Bucket) List(ctx context.Context) ([]*Item, error) {
	var items []*Item
	names := b.Naming.in(b.Bucket.Name)
	for o, err := range b.Bucket.Versions(ctx, b.Bucket.Prefix) {
		if err != nil {
			return nil, err
		}
		if it := b.item(o); names.name(it, strings.TrimPrefix(o.Key, b.Bucket.Prefix)) {
			items = append(items, it)
		}
	}
	if len(items) == 0 {
		return nil, fmt.Errorf("%s/%s has no state. The URL must name a folder; if its keys do not end in .tfstate, say which they are with --map", b.Bucket.Name, b.Bucket.Prefix)
	}
	names.failCollisions()
	slices.SortStableFunc(items, func(a, b *Item) int {
		return cmp.Or(cmp.Compare(a.Workspace.String(), b.Workspace.String()), b.Time.Compare(a.Time))
	})
	return items, nil
}

func (b Bucket) item(o bucket.Object) *Item {
	it := &Item{open: func(ctx context.Context) (io.ReadCloser, error) { return b.Bucket.OpenObject(ctx, o) }}
	it.ID, it.Time, it.Source = o.ID, o.Time, api.Source{Kind: api.FromBucket, ID: o.Name()}
	switch {
	case o.Deleted:
		it.Finish(skip(skipDeleted))
	case o.Size == 0:
		it.Finish(skip(skipEmpty))
	case o.Repeats:
		it.Finish(skip(skipDuplicate))
	}
	return it
}
