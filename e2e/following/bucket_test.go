//go:build e2e

// Package following_test follows a real S3 server with the real programs.
package following_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// bucket is a versioned bucket, which statemill reaches through a proxy.
type bucket struct {
	name   string
	server *s3test.Server
	proxy  *proxy

	t *testing.T
}

func newBucket(t *testing.T) *bucket {
	t.Helper()
	return newBucketOn(t, s3test.Start(t))
}

func newBucketOn(t *testing.T, server *s3test.Server) *bucket {
	t.Helper()
	return &bucket{t: t, name: server.VersionedBucket(t), server: server, proxy: startProxy(t, server.Endpoint)}
}

// url leads through the proxy to a folder, which is empty or starts with a slash.
func (b *bucket) url(folder string) string {
	return strings.Replace(b.server.URL(b.name+folder), b.server.Endpoint, b.proxy.url, 1)
}

// stackOptions makes a stack follow the bucket and publish all of it.
func (b *bucket) stackOptions() stack.Options {
	return stack.Options{Env: []string{
		"STATEMILL_WATCH_BUCKET=" + b.url(""),
		"STATEMILL_WATCH_ORG=acme",
		"STATEMILL_WATCH_INTERVAL=200ms",
		"STATEMILL_PUBLISH=acme/*",
		"STATEMILL_LEASE=3s",
	}}
}

// put writes an object, and returns its version's ID.
func (b *bucket) put(key string, content []byte) string {
	b.t.Helper()
	written, err := b.server.Client.PutObject(b.t.Context(), &s3.PutObjectInput{Bucket: &b.name, Key: &key, Body: bytes.NewReader(content)})
	stack.Must(b.t, err)
	return aws.ToString(written.VersionId)
}

// remove deletes one version of the object at appKey for good or, with no ID, adds a delete marker and returns its ID.
func (b *bucket) remove(versionID *string) *string {
	b.t.Helper()
	removed, err := b.server.Client.DeleteObject(b.t.Context(), &s3.DeleteObjectInput{Bucket: &b.name, Key: new(appKey), VersionId: versionID})
	stack.Must(b.t, err)
	return removed.VersionId
}

type objectVersion struct {
	id      string
	content []byte
}

// versions reads every version of a key, oldest first, without any of statemill's code.
func (b *bucket) versions(key string) (versions []objectVersion) {
	b.t.Helper()
	listing, err := b.server.Client.ListObjectVersions(b.t.Context(), &s3.ListObjectVersionsInput{Bucket: &b.name, Prefix: &key})
	stack.Must(b.t, err)
	for _, v := range slices.Backward(listing.Versions) {
		if *v.Key != key {
			continue
		}
		object, err := b.server.Client.GetObject(b.t.Context(), &s3.GetObjectInput{Bucket: &b.name, Key: &key, VersionId: v.VersionId})
		stack.Must(b.t, err)
		content, err := io.ReadAll(object.Body)
		stack.Must(b.t, err)
		stack.Must(b.t, object.Body.Close())
		versions = append(versions, objectVersion{*v.VersionId, content})
	}
	if len(versions) == 0 {
		b.t.Fatalf("the bucket has no %s", key)
	}
	return versions
}

// awaitPublished waits until the key's current object has gone through statemill to the platform.
func (b *bucket) awaitPublished(s *stack.Stack, key, workspace string) {
	b.t.Helper()
	versions := b.versions(key)
	s.Await(workspace, api.Latest, func(v api.Version) bool {
		return strings.HasSuffix(v.Source.ID, versions[len(versions)-1].id) && stack.Published(v)
	})
}

// expectEachVersionOnce checks that statemill and the platform have the key's versions, in order, and no others.
// It returns the platform's.
func (b *bucket) expectEachVersionOnce(s *stack.Stack, key, workspace string) []platformtest.Version {
	b.t.Helper()
	objects, kept, published := b.versions(key), s.Versions(workspace), s.Platform.Versions(workspace)
	if len(kept) != len(objects) || len(published) != len(objects) {
		b.t.Fatalf("%s has %d versions in the bucket, %d in statemill and %d on the platform", key, len(objects), len(kept), len(published))
	}
	slices.Reverse(kept)
	for i, object := range objects {
		if want := key + "?versionId=" + object.id; kept[i].Source.ID != want {
			b.t.Errorf("version %d of %s came from %s, want %s", i, workspace, kept[i].Source.ID, want)
		}
		if !bytes.Equal(published[i].Raw, object.content) {
			b.t.Errorf("version %d of %s on the platform is\n%s\nwant\n%s", i, workspace, published[i].Raw, object.content)
		}
	}
	return published
}
