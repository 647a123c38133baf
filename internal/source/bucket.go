package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/blobstore/bucket"
)

// Bucket is every version of the state objects in an S3 bucket, or the current ones in another kind.
type Bucket struct {
	Bucket *bucket.Bucket
	Naming Naming
}

// object is one version of a key, which is relative to the bucket's prefix.
type object struct {
	key string
	// version is S3's ID for it, if it has one. Otherwise fingerprint tells it from the key's other contents.
	version, fingerprint string
	time                 time.Time
	size                 int64
	deleted              bool
}

// List implements Source.
func (b Bucket) List(ctx context.Context) ([]*Item, error) {
	list := b.listCurrent
	if client := new(*s3.Client); b.Bucket.As(client) {
		list = func(ctx context.Context) ([]*object, error) { return b.listVersions(ctx, *client) }
	}
	objects, err := list(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing bucket %s: %w", b.Bucket.Name, bucket.Scrub(err))
	}
	var items []*Item
	names := b.Naming.in(b.Bucket.Name)
	for _, o := range objects {
		if it := b.item(o); !strings.HasSuffix(o.key, "/") && names.name(it, o.key) {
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

func (b Bucket) item(o *object) *Item {
	key := b.Bucket.Prefix + o.key
	it := &Item{open: func(ctx context.Context) (io.ReadCloser, error) { return b.Bucket.OpenVersion(ctx, o.key, o.version) }}
	it.ID, it.Time = fmt.Sprintf("b-%.10x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", key, o.version, o.fingerprint))), o.time
	it.Source = api.Source{Kind: api.FromBucket, ID: key}
	if o.version != "" {
		it.Source.ID += "?versionId=" + o.version
	}
	switch {
	case o.deleted:
		it.Finish(skip(skipDeleted))
	case o.size == 0:
		it.Finish(skip(skipEmpty))
	}
	return it
}

func (b Bucket) listVersions(ctx context.Context, client *s3.Client) (objects []*object, err error) {
	pages := s3.NewListObjectVersionsPaginator(client, &s3.ListObjectVersionsInput{Bucket: &b.Bucket.Name, Prefix: &b.Bucket.Prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w. It needs the permission s3:ListBucketVersions", err)
		}
		for _, v := range page.Versions {
			o := &object{key: strings.TrimPrefix(aws.ToString(v.Key), b.Bucket.Prefix), version: aws.ToString(v.VersionId), time: aws.ToTime(v.LastModified), size: aws.ToInt64(v.Size)}
			if o.version == "null" || o.version == "" { // Written while versioning was off, and so overwritten in place.
				o.fingerprint = aws.ToString(v.ETag)
			}
			objects = append(objects, o)
		}
		for _, marker := range page.DeleteMarkers {
			objects = append(objects, &object{key: strings.TrimPrefix(aws.ToString(marker.Key), b.Bucket.Prefix), version: aws.ToString(marker.VersionId), deleted: true})
		}
	}
	// S3's times are whole seconds, and only its listing, newest first, orders a key's versions within one.
	for _, tied := range groupBy(objects, func(o *object) string { return o.key + o.time.String() }) {
		for i, o := range tied {
			o.time = o.time.Add(time.Duration(len(tied)-1-i) * time.Microsecond)
		}
	}
	return objects, nil
}

func (b Bucket) listCurrent(ctx context.Context) (objects []*object, _ error) {
	for o, err := range b.Bucket.Objects(ctx, nil) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, &object{key: o.Key, fingerprint: fmt.Sprintf("%d %d %x", o.ModTime.UnixNano(), o.Size, o.MD5), time: o.ModTime, size: o.Size})
	}
	return objects, nil
}
