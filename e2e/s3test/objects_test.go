//go:build e2e

package s3test_test

import (
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statemill/statemill/e2e/cloudtest"
	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
)

func collect(t *testing.T, listing iter.Seq2[bucket.Object, error]) []bucket.Object {
	t.Helper()
	objects, err := iters.Collect(listing)
	stack.Must(t, err)
	return objects
}

// describe gives each object as KEY=CONTENT, with a star if it is current, and checks that times fall within a key.
func describe(t *testing.T, b *bucket.Bucket, objects []bucket.Object) string {
	t.Helper()
	var words []string
	for i, o := range objects {
		if i > 0 && objects[i-1].Key == o.Key && !objects[i-1].Time.After(o.Time) {
			t.Errorf("%+v is listed after %+v", o, objects[i-1])
		}
		content := []byte("deleted")
		if !o.Deleted {
			body, err := b.OpenObject(t.Context(), o)
			stack.Must(t, err)
			content, err = io.ReadAll(body)
			stack.Must(t, errors.Join(err, body.Close()))
		}
		if o.Current {
			content = append(content, '*')
		}
		words = append(words, o.Key+"="+string(content))
	}
	return strings.Join(words, " ")
}

func releasedID(key, version, etag string) string {
	return fmt.Sprintf("b-%.10x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", key, version, etag)))
}

func TestObjects(t *testing.T) {
	server := s3test.Start(t)
	// write takes KEY=CONTENT, or a key alone to delete it.
	write := func(t *testing.T, b *bucket.Bucket, changes string) {
		for change := range strings.FieldsSeq(changes) {
			if key, content, isPut := strings.Cut(change, "="); isPut {
				stack.Must(t, b.WriteAll(t.Context(), key, []byte(content), nil))
			} else {
				stack.Must(t, b.Delete(t.Context(), key))
			}
		}
	}
	// through opens a bucket by way of a proxy that answers with the status that refuse returns, if not 0.
	through := func(t *testing.T, name string, refuse func(*http.Request) int) *bucket.Bucket {
		target, err := url.Parse(server.Endpoint)
		stack.Must(t, err)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if status := refuse(r); status != 0 {
				w.WriteHeader(status)
			} else {
				httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
			}
		}))
		t.Cleanup(proxy.Close)
		return cloudtest.Open(t, strings.Replace(server.URL(name), server.Endpoint, proxy.URL, 1))
	}

	t.Run("versions and delete markers", func(t *testing.T) {
		b := cloudtest.Open(t, server.URL(server.VersionedBucket(t)))
		write(t, b, "a=1 a=2 a=3 a.tflock=4 a.tflock b=5 b b=6 c=7 c=8 c")
		for listing, want := range map[string]string{
			describe(t, b, collect(t, b.Versions(t.Context(), ""))):       "a=3* a=2 a=1 a.tflock=deleted a.tflock=4 b=6* b=deleted b=5 c=deleted c=8 c=7",
			describe(t, b, collect(t, b.KeyVersions(t.Context(), "a"))):   "a=3* a=2 a=1",
			describe(t, b, collect(t, b.KeyVersions(t.Context(), "z"))):   "",
			describe(t, b, collect(t, b.CurrentObjects(t.Context(), ""))): "a=3* b=6*",
		} {
			if listing != want {
				t.Errorf("got %q, want %q", listing, want)
			}
		}
		before := collect(t, b.KeyVersions(t.Context(), "a"))[0]
		write(t, b, "a=9")
		if after := collect(t, b.KeyVersions(t.Context(), "a"))[1]; after.ID != before.ID || after.ID != releasedID("a", after.Version, "") {
			t.Errorf("%+v became %+v", before, after)
		}
	})

	t.Run("pages", func(t *testing.T) {
		name := server.VersionedBucket(t)
		b := cloudtest.Open(t, server.URL(name))
		// The first page of versions ends among those of m.
		for i := range 998 {
			write(t, b, fmt.Sprintf("k%03d=x", i))
		}
		write(t, b, "m=1 m=2 m=3 m=4 n=5 o=6")
		if all := collect(t, b.Versions(t.Context(), "")); len(all) != 1004 || describe(t, b, all[998:]) != "m=4* m=3 m=2 m=1 n=5* o=6*" {
			t.Errorf("%d versions, which end with %s", len(all), describe(t, b, all[len(all)-6:]))
		}
		var requests atomic.Int32
		counted := through(t, name, func(*http.Request) int {
			requests.Add(1)
			return 0
		})
		if keys := len(collect(t, counted.CurrentObjects(t.Context(), ""))); keys != 1001 || requests.Swap(0) != 2 {
			t.Errorf("%d keys, or not in two requests", keys)
		}
	})

	t.Run("no versioning", func(t *testing.T) {
		b := cloudtest.Open(t, server.URL(server.Bucket(t)))
		write(t, b, "a=1 a=2")
		versions := collect(t, b.Versions(t.Context(), ""))
		if got := describe(t, b, versions); got != "a=2*" || versions[0].ID != releasedID("a", "null", fmt.Sprintf(`"%x"`, md5.Sum([]byte("2")))) {
			t.Errorf("got %s: %+v", got, versions)
		}
		listed := slices.Concat(versions, collect(t, b.CurrentObjects(t.Context(), "")))
		write(t, b, "a=3")
		for _, o := range listed {
			if _, err := b.OpenObject(t.Context(), o); !errors.Is(err, bucket.ErrOverwritten) {
				t.Errorf("opening %s after a write: %v", o.Name(), err)
			}
		}
	})

	t.Run("failures", func(t *testing.T) {
		name := server.Bucket(t)
		write(t, cloudtest.Open(t, server.URL(name)), "a=1")
		failures := func(b *bucket.Bucket) (current, versions, open error) {
			_, current = iters.Collect(b.CurrentObjects(t.Context(), ""))
			_, versions = iters.Collect(b.Versions(t.Context(), ""))
			body, open := b.OpenObject(t.Context(), bucket.Object{Key: "a", Tag: fmt.Sprintf("%x", md5.Sum([]byte("1")))})
			if open == nil {
				open = body.Close()
			}
			return current, versions, open
		}
		current, versions, open := failures(through(t, name, func(r *http.Request) int {
			if r.URL.Query().Has("versions") {
				return http.StatusNotImplemented
			}
			return 0
		}))
		if current != nil || !errors.Is(versions, bucket.ErrNoVersions) || open != nil {
			t.Errorf("without ListObjectVersions: %v; %v; %v", current, versions, open)
		}
		current, versions, open = failures(through(t, name, func(*http.Request) int { return http.StatusForbidden }))
		for permission, err := range map[string]error{"s3:ListBucket": current, "s3:ListBucketVersions": versions, "s3:GetObject": open} {
			if !errors.Is(err, bucket.ErrDenied) || !strings.HasSuffix(err.Error(), permission) {
				t.Errorf("without %s: %v", permission, err)
			}
		}
		if current, versions, _ = failures(cloudtest.Open(t, server.URL("absent"))); current == nil || versions == nil {
			t.Errorf("a missing bucket: %v; %v", current, versions)
		}
	})
}
