//go:build e2e

package clouds_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statemill/statemill/e2e/cloudtest"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
)

const key = "team/é a+b.tfstate"

// writes returns the versions that are not repeats, oldest first. It checks the rules of one key's listing.
func writes(t *testing.T, versions []bucket.Object) (written []bucket.Object) {
	t.Helper()
	for i, o := range slices.Backward(versions) {
		if i > 0 && (o.Current || !versions[i-1].Time.After(o.Time)) {
			t.Errorf("%+v is listed after %+v", o, versions[i-1])
		}
		if !o.Repeats {
			written = append(written, o)
		} else if o.ID != written[len(written)-1].ID {
			t.Errorf("the repeat %s has an ID of its own", o.Name())
		}
	}
	return written
}

func TestVersions(t *testing.T) {
	on(t, sources, func(t *testing.T, name string, server *cloudtest.Server) {
		remote := server.NewBucket(t, true)
		b := cloudtest.Open(t, remote.URL)
		remote.Apply(key+"env:qa", []byte("a longer key"))
		remote.Apply("elsewhere", []byte("outside the prefix"))

		// Each content's ID is noted while it is current. Two are rollbacks.
		contents := []string{"one", "two", "one", "three", "one"}
		var ids []string
		for _, content := range contents {
			remote.Apply(key, []byte(content))
			newest := collect(t, b.KeyVersions(t.Context(), key))[0]
			if !newest.Current || slices.Contains(ids, newest.ID) {
				t.Errorf("after writing %s, the newest is %+v", content, newest)
			}
			ids = append(ids, newest.ID)
			remote.Plan(key)
		}
		all := collect(t, b.Versions(t.Context(), "team/"))
		ofKey := slices.DeleteFunc(slices.Clone(all), func(o bucket.Object) bool { return o.Key == key+"env:qa" })
		if len(ofKey) == len(all) || !slices.Equal(ofKey, collect(t, b.KeyVersions(t.Context(), key))) {
			t.Errorf("Versions and KeyVersions disagree: %+v", all)
		}
		var gotContents, gotIDs []string
		for _, o := range writes(t, ofKey) {
			gotContents, gotIDs = append(gotContents, read(t, b, o)), append(gotIDs, o.ID)
		}
		equal(t, "contents", gotContents, contents)
		equal(t, "IDs", gotIDs, ids)

		remote.Delete(key)
		left := collect(t, b.KeyVersions(t.Context(), key))
		if slices.ContainsFunc(left, func(o bucket.Object) bool { return o.Current }) {
			t.Errorf("a deleted key has a current version: %+v", left)
		}
		if name != azurite { // Snapshots go with their blob.
			equal(t, "writes left after deletion", len(writes(t, left)), len(contents))
		}
		if current := collect(t, b.CurrentObjects(t.Context(), "team/")); len(current) != 1 || !current[0].Current || read(t, b, current[0]) != "a longer key" {
			t.Errorf("the current objects are %+v", current)
		}
	})
}

func TestFormerID(t *testing.T) {
	on(t, sources, func(t *testing.T, _ string, server *cloudtest.Server) {
		remote := server.NewBucket(t, true)
		b := cloudtest.Open(t, remote.URL)
		remote.Apply(key, []byte("one"))
		listed, err := b.List(nil).Next(t.Context())
		stack.Must(t, err)
		released := fmt.Sprintf("b-%.10x", sha256.Sum256(fmt.Appendf(nil, `%q "" "%d %d %x"`, key, listed.ModTime.UnixNano(), listed.Size, listed.MD5)))
		equal(t, "FormerID", collect(t, b.Versions(t.Context(), ""))[0].FormerID, released)
	})
}

func TestWithoutHistory(t *testing.T) {
	on(t, emulators, func(t *testing.T, _ string, server *cloudtest.Server) {
		remote := server.NewBucket(t, false)
		b := cloudtest.Open(t, remote.URL)
		remote.Apply(key, []byte("one"))
		first, polled := collect(t, b.Versions(t.Context(), ""))[0], collect(t, b.CurrentObjects(t.Context(), ""))[0]

		remote.Plan(key)
		equal(t, "the content after a lock", read(t, b, first), "one")
		equal(t, "the ID after a lock", collect(t, b.Versions(t.Context(), ""))[0].ID, first.ID)

		remote.Apply(key, []byte("two"))
		if _, err := b.OpenObject(t.Context(), first); !errors.Is(err, bucket.ErrOverwritten) {
			t.Errorf("opening what was overwritten: %v", err)
		}
		if now := collect(t, b.Versions(t.Context(), "")); len(now) != 1 || now[0].ID == first.ID {
			t.Errorf("after a write, the versions are %+v", now)
		}
		if collect(t, b.CurrentObjects(t.Context(), ""))[0].Tag == polled.Tag {
			t.Error("a write did not change the tag")
		}
	})
}

func TestListingTakesARequestForEachThousandKeys(t *testing.T) {
	on(t, emulators, func(t *testing.T, _ string, server *cloudtest.Server) {
		var requests atomic.Int32
		remote := server.NewBucket(t, false)
		keys := make([]string, 1001)
		for i := range keys {
			keys[i] = fmt.Sprintf("%04d", i)
		}
		stack.Must(t, parallel.ForEach(t.Context(), 4, keys, putEmpty(cloudtest.Open(t, remote.URL))))
		b := server.Through(t, remote.Name, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			requests.Add(1)
			next.ServeHTTP(w, r)
		})
		var listed []string
		for _, o := range collect(t, b.CurrentObjects(t.Context(), "")) {
			listed = append(listed, o.Key)
		}
		equal(t, "keys", listed, keys)
		if requests.Load() > 2 {
			t.Errorf("it took %d requests", requests.Load())
		}
	})
}

func putEmpty(b *bucket.Bucket) func(context.Context, string) error {
	return func(ctx context.Context, key string) error { return b.Backend().Write(ctx, key, http.NoBody) }
}

func listingErrors(t *testing.T, b *bucket.Bucket) []error {
	_, current := iters.Collect(b.CurrentObjects(t.Context(), ""))
	_, versions := iters.Collect(b.Versions(t.Context(), ""))
	_, keyVersions := iters.Collect(b.KeyVersions(t.Context(), key))
	return []error{current, versions, keyVersions}
}

func TestFailures(t *testing.T) {
	on(t, emulators, func(t *testing.T, _ string, server *cloudtest.Server) {
		for _, err := range listingErrors(t, cloudtest.Open(t, server.URL(t, "absent"))) {
			if err == nil || errors.Is(err, bucket.ErrNoVersions) {
				t.Errorf("listing a missing bucket: %v", err)
			}
		}
		remote := server.NewBucket(t, false)
		remote.Apply(key, []byte("one"))
		refusing := server.Through(t, remote.Name, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusForbidden) })
		_, openErr := refusing.OpenObject(t.Context(), collect(t, cloudtest.Open(t, remote.URL).Versions(t.Context(), ""))[0])
		for _, err := range append(listingErrors(t, refusing), openErr) {
			if !errors.Is(err, bucket.ErrDenied) || !strings.Contains(err.Error(), "It needs the permission") {
				t.Errorf("a refusal gave %v", err)
			}
		}
	})
}
