package bucket

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
)

// OpenVersion starts reading one version of a key on S3 or, given no version, the key's current content.
func (b *Bucket) OpenVersion(ctx context.Context, key, version string) (io.ReadCloser, error) {
	ctx, dog := watch(ctx)
	r, err := b.NewReader(ctx, key, &blob.ReaderOptions{BeforeRead: func(as func(any) bool) error {
		if request := new(*s3.GetObjectInput); version != "" && as(request) {
			(*request).VersionId = &version
		}
		return nil
	}})
	if err != nil {
		dog.end()
		return nil, Scrub(err)
	}
	dog.Stop()
	return download{r, dog}, nil
}
