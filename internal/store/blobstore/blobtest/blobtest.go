// Package blobtest holds the behaviour that every blob store backend must have.
package blobtest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/blobstore"
)

// Run tests a backend. Each call of open returns an empty one.
func Run(t *testing.T, open func(*testing.T) blobstore.Backend) {
	for name, test := range map[string]func(*testing.T, *blobstore.Store){
		"write, replace and delete":      lifeCycle,
		"a failed write changes nothing": failedWrite,
		"one of several creators wins":   racingCreators,
		"listing":                        listing,
		"a long listing":                 longListing,
		"keys cannot escape":             badKeys,
		"writes race with deletes":       racing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, blobstore.New(open(t)))
		})
	}
}

func put(t *testing.T, s *blobstore.Store, key, text string) {
	t.Helper()
	if err := s.Put(t.Context(), key, []byte(text)); err != nil {
		t.Error(err)
	}
}

func wantText(t *testing.T, s *blobstore.Store, key, want string) {
	t.Helper()
	if got, err := s.Get(t.Context(), key); err != nil || string(got) != want {
		t.Errorf("Get(%s) = %q, %v; want %q", key, got, err, want)
	}
	if found, err := s.Exists(t.Context(), key); err != nil || !found {
		t.Errorf("Exists(%s) = %v, %v", key, found, err)
	}
}

func wantMissing(t *testing.T, s *blobstore.Store, key string) {
	t.Helper()
	if _, err := s.Get(t.Context(), key); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("Get(%s) = %v, want fs.ErrNotExist", key, err)
	}
	if found, err := s.Exists(t.Context(), key); err != nil || found {
		t.Errorf("Exists(%s) = %v, %v", key, found, err)
	}
}

func wantKeys(t *testing.T, s *blobstore.Store, q blobstore.Query, want ...string) {
	t.Helper()
	if got, err := iters.Collect(s.Scan(t.Context(), q)); err != nil || !slices.Equal(got, want) {
		t.Errorf("Scan(%+v) = %q, %v; want %q", q, got, err, want)
	}
}

func lifeCycle(t *testing.T, s *blobstore.Store) {
	const key = "a/!b/c.zst"
	wantMissing(t, s, key)
	for _, text := range []string{"first", "", "third"} {
		put(t, s, key, text)
		wantText(t, s, key, text)
	}
	for range 2 {
		if err := s.Delete(t.Context(), key); err != nil {
			t.Fatal(err)
		}
	}
	wantMissing(t, s, key)
	put(t, s, key, "again")
	wantText(t, s, key, "again")
}

func failedWrite(t *testing.T, s *blobstore.Store) {
	broken := errors.New("broken")
	put(t, s, "old", "kept")
	for _, key := range []string{"old", "new"} {
		err := s.Write(t.Context(), key, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken)))
		if !errors.Is(err, broken) {
			t.Errorf("Write(%s) = %v, want the reader's error", key, err)
		}
	}
	wantText(t, s, "old", "kept")
	wantKeys(t, s, blobstore.Query{}, "old")
}

func listing(t *testing.T, s *blobstore.Store) {
	for _, key := range []string{"w/b/2", "w/b/1", "w/a/x/1", "w/c", "wider/1"} {
		put(t, s, key, "x")
	}
	wantKeys(t, s, blobstore.Query{Prefix: "w/"}, "w/a/x/1", "w/b/1", "w/b/2", "w/c")
	wantKeys(t, s, blobstore.Query{Prefix: "w/", After: "w/b/1"}, "w/b/2", "w/c")
	wantKeys(t, s, blobstore.Query{Prefix: "w/", Shallow: true}, "w/a/", "w/b/", "w/c")
	wantKeys(t, s, blobstore.Query{Prefix: "w/", Shallow: true, After: "w/a/"}, "w/b/", "w/c")
	wantKeys(t, s, blobstore.Query{Prefix: "w/", After: "w/b/"}, "w/b/1", "w/b/2", "w/c")
	wantKeys(t, s, blobstore.Query{Prefix: "w/b/", After: "w/a/x"}, "w/b/1", "w/b/2")
	wantKeys(t, s, blobstore.Query{Prefix: "w/b/", After: "w/c"})
	wantKeys(t, s, blobstore.Query{Prefix: "none/"})

	// A server that walks folders puts prod/ before prod-eu/, and byte order does not.
	for _, key := range []string{"o/prod/1", "o/prod-eu/1", "o/prod_x/1"} {
		put(t, s, key, "x")
	}
	wantKeys(t, s, blobstore.Query{Prefix: "o/", Shallow: true}, "o/prod-eu/", "o/prod/", "o/prod_x/")
	wantKeys(t, s, blobstore.Query{Prefix: "o/", Shallow: true, After: "o/prod-eu/"}, "o/prod/", "o/prod_x/")
	wantKeys(t, s, blobstore.Query{Prefix: "o/", Shallow: true, After: "o/prod/"}, "o/prod_x/")
}

// longListing takes a bucket more than one page.
func longListing(t *testing.T, s *blobstore.Store) {
	var keys, folders []string
	for i := range 140 {
		folder := fmt.Sprintf("w/%03d/", i)
		keys, folders = append(keys, folder+"key"), append(folders, folder)
		put(t, s, folder+"key", "")
	}
	wantKeys(t, s, blobstore.Query{Prefix: "w/"}, keys...)
	wantKeys(t, s, blobstore.Query{Prefix: "w/", After: keys[2]}, keys[3:]...)
	wantKeys(t, s, blobstore.Query{Prefix: "w/", After: folders[2], Shallow: true}, folders[3:]...)
}

func badKeys(t *testing.T, s *blobstore.Store) {
	for _, key := range []string{"", ".", "../x", "a/../../x", "/x", "a//b", `a\b`, "c:x", ".tmp/x"} {
		if err := s.Put(t.Context(), key, nil); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("Put(%q) = %v, want fs.ErrInvalid", key, err)
		}
	}
	if _, err := s.List(t.Context(), "../"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("List(../) = %v, want fs.ErrInvalid", err)
	}
}

func racing(t *testing.T, s *blobstore.Store) {
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			key := fmt.Sprint("shared/folder/", i)
			for range 20 {
				put(t, s, key, key)
				wantText(t, s, key, key)
				if err := s.Delete(t.Context(), key); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	wantKeys(t, s, blobstore.Query{})
}

func racingCreators(t *testing.T, s *blobstore.Store) {
	for round := range 3 {
		key, results := fmt.Sprint("created/", round), make([]error, 3)
		var creators sync.WaitGroup
		for i := range results {
			creators.Go(func() { results[i] = s.Create(t.Context(), key, strings.NewReader(fmt.Sprint(i))) })
		}
		creators.Wait()
		stored, err := s.Get(t.Context(), key)
		for i, result := range results {
			won := string(stored) == fmt.Sprint(i)
			if err != nil || won != (result == nil) || !won && !errors.Is(result, fs.ErrExist) {
				t.Errorf("the key holds %q (%v), and creator %d got %v", stored, err, i, result)
			}
		}
	}
}
