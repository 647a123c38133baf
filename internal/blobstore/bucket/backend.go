package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"gocloud.dev/blob"

	"github.com/statemill/statemill/internal/blobstore"
)

// stallLimit is how long a bucket may make no progress. The SDKs would wait for good on a dead
// connection, while the job's lease went on being renewed.
const stallLimit = time.Minute

// Backend returns the bucket as a blob store. Closing that closes the bucket.
func (b *Bucket) Backend() blobstore.Backend { return backend{b} }

type backend struct{ bucket *Bucket }

func (b backend) Close() error { return b.bucket.Close() }

// translate makes a missing key, and nothing else, match fs.ErrNotExist. gocloud.dev's own code
// for that also covers a missing bucket and, on Google Cloud, a refusal.
func translate(err error) error {
	s3Err, fromS3 := errors.AsType[smithy.APIError](err)
	if fromS3 && (s3Err.ErrorCode() == "NoSuchKey" || s3Err.ErrorCode() == "NotFound") ||
		errors.Is(err, storage.ErrObjectNotExist) || bloberror.HasCode(err, bloberror.BlobNotFound) {
		return fs.ErrNotExist
	}
	return Scrub(err)
}

// watchdog ends its context if its timer runs out.
type watchdog struct {
	*time.Timer
	cancel context.CancelFunc
}

func watch(ctx context.Context) (context.Context, watchdog) {
	ctx, cancel := context.WithCancel(ctx)
	return ctx, watchdog{time.AfterFunc(stallLimit, cancel), cancel}
}

func (w watchdog) end() {
	w.Stop()
	w.cancel()
}

func (b backend) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	ctx, dog := watch(ctx)
	r, err := b.bucket.NewReader(ctx, key, nil)
	if err != nil {
		dog.end()
		return nil, translate(err)
	}
	dog.Stop()
	return download{r, dog}, nil
}

// download is watched only during a read, since the time between reads is the caller's.
type download struct {
	blob *blob.Reader
	dog  watchdog
}

func (d download) Read(p []byte) (int, error) {
	d.dog.Reset(stallLimit)
	defer d.dog.Stop()
	n, err := d.blob.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, Scrub(err)
}

func (d download) Close() error {
	defer d.dog.end()
	return Scrub(d.blob.Close())
}

func (b backend) Write(ctx context.Context, key string, r io.Reader) error {
	ctx, dog := watch(ctx)
	defer dog.end()
	source := &upload{source: r, dog: dog}
	err := b.bucket.Upload(ctx, key, source, &blob.WriterOptions{ContentType: "application/octet-stream"})
	return cmp.Or(source.err, Scrub(err))
}

// upload cancels its write when its source fails. Otherwise gocloud.dev may store the part that it has.
type upload struct {
	source io.Reader
	dog    watchdog
	err    error
}

func (u *upload) Read(p []byte) (int, error) {
	u.dog.Reset(stallLimit)
	n, err := u.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.err = err
		u.dog.cancel()
	}
	return n, err
}

func (b backend) Exists(ctx context.Context, key string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	_, err := b.bucket.Attributes(ctx, key)
	return err == nil, unlessMissing(err)
}

func (b backend) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	return unlessMissing(b.bucket.Delete(ctx, key))
}

func unlessMissing(err error) error {
	if err = translate(err); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Most listings stop after a few keys, so the first page is small.
const firstPage, laterPages = 128, 1000

func (b backend) Scan(ctx context.Context, q blobstore.Query) iter.Seq2[string, error] {
	options := &blob.ListOptions{Prefix: q.Prefix}
	if !q.Shallow {
		if q.After != q.Prefix && strings.HasPrefix(q.After, q.Prefix) {
			options.BeforeList = startAfter(b.bucket.Prefix + q.After)
		}
		return b.list(ctx, options, q.After)
	}
	// Servers that keep real folders, such as SeaweedFS, put prod/ before prod-eu/. Starting after
	// the second would lose the first, so folders are listed whole, and sorted here.
	options.Delimiter = "/"
	return func(yield func(string, error) bool) {
		var keys []string
		for key, err := range b.list(ctx, options, q.After) {
			if err != nil {
				yield("", err)
				return
			}
			keys = append(keys, key)
		}
		slices.Sort(keys)
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (b backend) list(ctx context.Context, options *blob.ListOptions, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for token, size := blob.FirstPageToken, firstPage; len(token) > 0; size = laterPages {
			page, next, err := b.page(ctx, token, size, options)
			if err != nil {
				yield("", err)
				return
			}
			for _, object := range page {
				// Consoles, and some servers, keep an empty object for each folder.
				marker := !object.IsDir && strings.HasSuffix(object.Key, "/")
				if object.Key > after && !marker && !yield(object.Key, nil) {
					return
				}
			}
			token = next
		}
	}
}

func (b backend) page(ctx context.Context, token []byte, size int, options *blob.ListOptions) ([]*blob.ListObject, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	page, next, err := b.bucket.ListPage(ctx, token, size, options)
	if err != nil {
		return nil, nil, fmt.Errorf("bucket %s: %w", b.bucket.Name, Scrub(err))
	}
	return page, next, nil
}

// startAfter has the server skip what sorts before a key. Two of the three include the key itself.
func startAfter(key string) func(func(any) bool) error {
	return func(as func(any) bool) error {
		var (
			amazon *s3.ListObjectsV2Input
			google *storage.Query
			azure  *container.ListBlobsHierarchyOptions
		)
		switch {
		case as(&amazon):
			amazon.StartAfter = &key
		case as(&google):
			google.StartOffset = key
		case as(&azure):
			azure.StartFrom = &key
		}
		return nil
	}
}
