package bucket_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
)

// cloud holds enough of one service's wire format to check how its driver is used.
type cloud struct {
	// configure points the SDK at host, with credentials that need no lookup, and returns a bucket's URL.
	configure func(t *testing.T, host string) string
	// start is the parameter that says where a listing starts, and listing a reply with two keys.
	start, listing string
	missing        func(http.ResponseWriter)
}

var clouds = map[string]cloud{
	"s3": {
		configure: func(t *testing.T, host string) string {
			t.Setenv("AWS_ACCESS_KEY_ID", "test")
			t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
			t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			return "s3://name/top?region=us-east-1&use_path_style=true&endpoint=http://" + host
		},
		start: "start-after",
		listing: `<ListBucketResult><Contents><Key>top/w/1</Key><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>
			<Contents><Key>top/w/2</Key><LastModified>2020-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>`,
		missing: func(w http.ResponseWriter) {
			http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		},
	},
	"gs": {
		configure: func(t *testing.T, host string) string {
			t.Setenv("STORAGE_EMULATOR_HOST", host)
			t.Setenv("GCE_METADATA_HOST", host)
			return "gs://name?prefix=top/"
		},
		start:   "startOffset",
		listing: `{"items": [{"name": "top/w/1"}, {"name": "top/w/2"}]}`,
		missing: func(w http.ResponseWriter) { w.WriteHeader(http.StatusNotFound) },
	},
	"azblob": {
		configure: func(t *testing.T, host string) string {
			t.Setenv("AZURE_STORAGE_ACCOUNT", "test")
			t.Setenv("AZURE_STORAGE_KEY", "dGVzdA==")
			return "azblob://name/top/?protocol=http&localemu=true&domain=" + host
		},
		start: "startFrom",
		listing: `<EnumerationResults><Blobs>
			<Blob><Name>top/w/1</Name><Properties><Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified><Content-Length>0</Content-Length></Properties></Blob>
			<Blob><Name>top/w/2</Name><Properties><Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified><Content-Length>0</Content-Length></Properties></Blob>
			</Blobs></EnumerationResults>`,
		missing: func(w http.ResponseWriter) {
			w.Header().Set("x-ms-error-code", "BlobNotFound")
			w.WriteHeader(http.StatusNotFound)
		},
	},
}

func TestDrivers(t *testing.T) {
	for name, c := range clouds {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.URL.Query().Get(c.start) == "top/w/1":
					fmt.Fprint(w, c.listing)
				case path.Base(r.URL.Path) == "missing":
					c.missing(w)
				default:
					w.WriteHeader(http.StatusForbidden)
				}
			}))
			defer server.Close()
			b, err := bucket.Open(t.Context(), c.configure(t, server.Listener.Addr().String()))
			if err != nil {
				t.Fatal(err)
			}
			store := blobstore.New(b.Backend())
			defer store.Close()

			var keys []string
			for key, err := range store.Scan(t.Context(), blobstore.Query{Prefix: "w/", After: "w/1"}) {
				if err != nil {
					t.Fatal(err)
				}
				keys = append(keys, key)
			}
			if !slices.Equal(keys, []string{"w/2"}) {
				t.Errorf("the listing after w/1 is %q", keys)
			}
			if _, err := store.Get(t.Context(), "missing"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("Get of a missing key = %v", err)
			}
			if found, err := store.Exists(t.Context(), "missing"); found || err != nil {
				t.Errorf("Exists of a missing key = %v, %v", found, err)
			}
			if err := store.Delete(t.Context(), "missing"); err != nil {
				t.Errorf("Delete of a missing key = %v", err)
			}
			_, readErr := store.Get(t.Context(), "refused")
			_, existsErr := store.Exists(t.Context(), "refused")
			for _, err := range []error{readErr, existsErr, store.Delete(t.Context(), "refused"), store.Put(t.Context(), "refused", nil)} {
				if err == nil || errors.Is(err, fs.ErrNotExist) {
					t.Errorf("a refusal was reported as a missing key or as a success: %v", err)
				}
			}
		})
	}
}

func TestBadURLsAreNotQuoted(t *testing.T) {
	clouds["s3"].configure(t, "127.0.0.1:1")
	for _, location := range []string{"https://host/hidden", "s3://", "s3://key:hidden@name", "s3://na me/hidden", "s3://name?secret_key=hidden"} {
		if _, err := bucket.Open(t.Context(), location); err == nil || strings.Contains(err.Error(), "hidden") {
			t.Errorf("Open(%s) = %v", location, err)
		}
	}
}

func TestScrub(t *testing.T) {
	got := bucket.Scrub(errors.New(`Get "https://a.example/b/c?sig=hidden&se=1": refused; s3://b?x=hidden: why?`)).Error()
	if want := `Get "https://a.example/b/c": refused; s3://b: why?`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
