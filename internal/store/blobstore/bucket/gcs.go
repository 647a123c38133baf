package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"

	"github.com/statemill/statemill/internal/helpers/iters"
)

type gcsReader struct{ bucket *storage.BucketHandle }

func explainGCS(err error, permission string) error {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok && reply.Code == http.StatusForbidden {
		return denied(err, permission)
	}
	return err
}

func gcsObject(listed *storage.ObjectAttrs) Object {
	generation := strconv.FormatInt(listed.Generation, 10)
	return Object{
		Key: listed.Name, ID: objectID(listed.Name, generation, ""), FormerID: formerID(listed.Name, listed.Updated, listed.Size, listed.MD5),
		Version: generation, Tag: generation, Time: listed.Created, Size: listed.Size, Current: listed.Deleted.IsZero(),
	}
}

func (r gcsReader) current(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return iters.Map(r.list(ctx, storage.Query{Prefix: prefix}), func(listed *storage.ObjectAttrs) (*Object, error) {
		return new(gcsObject(listed)), nil
	})
}

func (r gcsReader) versions(ctx context.Context, prefix string, onlyThatKey bool) iter.Seq2[Object, error] {
	query := storage.Query{Prefix: prefix, Versions: true}
	if onlyThatKey {
		query.EndOffset = prefix + "\x01" // No other name that starts with the key sorts before this.
	}
	return byKey(r.list(ctx, query), func(listed *storage.ObjectAttrs) string { return listed.Name }, gcsHistory)
}

func gcsHistory(generations []*storage.ObjectAttrs) (objects []Object) {
	// Google does not promise that generation numbers rise, so they only break ties.
	slices.SortFunc(generations, func(a, b *storage.ObjectAttrs) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Generation, b.Generation))
	})
	for _, listed := range generations {
		objects = append(objects, gcsObject(listed))
	}
	return objects
}

func (r gcsReader) list(ctx context.Context, query storage.Query) iter.Seq2[*storage.ObjectAttrs, error] {
	query.Projection = storage.ProjectionNoACL
	return func(yield func(*storage.ObjectAttrs, error) bool) {
		for token, more := "", true; more; more = token != "" {
			var (
				page []*storage.ObjectAttrs
				err  error
			)
			pageCtx, cancel := context.WithTimeout(ctx, stallLimit)
			token, err = iterator.NewPager(r.bucket.Objects(pageCtx, &query), laterPages, token).NextPage(&page)
			cancel()
			if err != nil {
				yield(nil, explainGCS(err, "storage.objects.list"))
				return
			}
			for _, listed := range page {
				if !yield(listed, nil) {
					return
				}
			}
		}
	}
}

func (r gcsReader) open(ctx context.Context, o Object) (io.ReadCloser, error) {
	generation, err := strconv.ParseInt(o.Version, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("the generation of %s: %w", o.Key, err)
	}
	body, err := r.bucket.Object(o.Key).Generation(generation).NewReader(ctx)
	switch {
	case o.Current && errors.Is(err, storage.ErrObjectNotExist): // The bucket keeps no old generations.
		return nil, ErrOverwritten
	case err != nil:
		return nil, explainGCS(err, "storage.objects.get")
	}
	return body, nil
}
