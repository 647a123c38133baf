//go:build e2e

package clouds_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statemill/statemill/e2e/cloudtest"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/record"
)

func TestBlobStore(t *testing.T) {
	on(t, emulators, func(t *testing.T, _ string, server *cloudtest.Server) {
		shared := server.NewBucket(t, false)
		t.Run("a bucket", func(t *testing.T) {
			blobtest.Run(t, func(t *testing.T) blobstore.Backend {
				return cloudtest.Open(t, server.NewBucket(t, false).URL).Backend()
			})
		})
		t.Run("a folder in a bucket", func(t *testing.T) {
			blobtest.Run(t, func(t *testing.T) blobstore.Backend {
				return cloudtest.Open(t, server.URL(t, shared.Name+"/deep/"+record.NewID(""))).Backend()
			})
		})
		store := blobstore.New(cloudtest.Open(t, shared.URL).Backend())
		t.Run("blobs around the sizes of buffers", func(t *testing.T) {
			for _, size := range []int{256 << 10, 1<<20 - 1, 1 << 20, 1<<20 + 1, 20 << 20} {
				key, data := fmt.Sprint(size), make([]byte, size)
				rand.Read(data)
				stack.Must(t, store.Create(t.Context(), key, bytes.NewReader(data)))
				if got, err := store.Get(t.Context(), key); err != nil || !bytes.Equal(got, data) {
					t.Errorf("read %d bytes of %d, and %v", len(got), size, err)
				}
			}
		})
		t.Run("a small blob takes little memory", func(t *testing.T) { blobtest.SmallWrites(t, store) })
	})
}

func TestWritesAreRetried(t *testing.T) {
	type handler = func(http.ResponseWriter, *http.Request, http.Handler)
	busy := func(status int) handler {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) }
	}
	loseReply := func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	}
	on(t, emulators, func(t *testing.T, _ string, server *cloudtest.Server) {
		for name, fault := range map[string]handler{"429": busy(http.StatusTooManyRequests), "503": busy(http.StatusServiceUnavailable), "a lost reply": loseReply} {
			t.Run(name, func(t *testing.T) {
				var armed atomic.Bool
				store := blobstore.New(server.Through(t, server.NewBucket(t, false).Name, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if armed.Swap(false) {
						fault(w, r, next)
					} else {
						next.ServeHTTP(w, r)
					}
				}).Backend())
				survives := func(call string, do func() error, want string) {
					t.Helper()
					armed.Store(true)
					stack.Must(t, do())
					got, err := store.Get(t.Context(), "key")
					if string(got) != want || errors.Is(err, fs.ErrNotExist) != (want == "") {
						t.Errorf("after %s, the key holds %q (%v)", call, got, err)
					}
				}
				survives("Put", func() error { return store.Put(t.Context(), "key", []byte("put")) }, "put")
				survives("Delete", func() error { return store.Delete(t.Context(), "key") }, "")
				survives("Create", func() error {
					// The second attempt finds what the first stored. The catalog then compares that with what it sent.
					if err := store.Create(t.Context(), "key", strings.NewReader("created")); name != "a lost reply" || !errors.Is(err, fs.ErrExist) {
						return err
					}
					return nil
				}, "created")
			})
		}
	})
}
