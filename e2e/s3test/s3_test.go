//go:build e2e

package s3test_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io/fs"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
	"github.com/statemill/statemill/internal/store/record"
)

func TestS3(t *testing.T) {
	server := s3test.Start(t)
	open := func(t *testing.T, path string) blobstore.Backend {
		b, err := bucket.Open(t.Context(), server.URL(path))
		stack.Must(t, err)
		t.Cleanup(func() { stack.Must(t, b.Close()) })
		return b.Backend()
	}
	shared := server.Bucket(t)

	t.Run("a bucket", func(t *testing.T) {
		blobtest.Run(t, func(t *testing.T) blobstore.Backend { return open(t, server.Bucket(t)) })
	})
	t.Run("a folder in a bucket", func(t *testing.T) {
		blobtest.Run(t, func(t *testing.T) blobstore.Backend { return open(t, shared+"/deep/"+record.NewID("")) })
	})
	t.Run("a blob in several parts", func(t *testing.T) {
		store, data := blobstore.New(open(t, shared)), make([]byte, 20<<20)
		rand.Read(data)
		stack.Must(t, store.Put(t.Context(), "large", data))
		if got, err := store.Get(t.Context(), "large"); err != nil || !bytes.Equal(got, data) {
			t.Errorf("read %d bytes, and %v", len(got), err)
		}
	})
	t.Run("a small blob takes little memory", func(t *testing.T) { blobtest.SmallWrites(t, blobstore.New(open(t, shared))) })
	t.Run("a missing bucket is not a missing key", func(t *testing.T) {
		if _, err := blobstore.New(open(t, "absent")).Get(t.Context(), "key"); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Get = %v", err)
		}
	})
	t.Run("a versioned bucket keeps what is deleted", func(t *testing.T) {
		name := server.VersionedBucket(t)
		store := blobstore.New(open(t, name))
		stack.Must(t, errors.Join(store.Put(t.Context(), "key", []byte("1")), store.Put(t.Context(), "key", []byte("2")), store.Delete(t.Context(), "key")))
		listed, err := server.Client.ListObjectVersions(t.Context(), &s3.ListObjectVersionsInput{Bucket: &name})
		stack.Must(t, err)
		if keys, err := store.List(t.Context(), ""); err != nil || len(keys) != 0 || len(listed.Versions) != 2 {
			t.Errorf("the store lists %q (%v), and the bucket has %d versions", keys, err, len(listed.Versions))
		}
	})
}
