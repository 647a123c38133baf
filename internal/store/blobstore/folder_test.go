package blobstore_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
)

func TestFolder(t *testing.T) {
	t.Parallel()
	blobtest.Run(t, func(t *testing.T) blobstore.Backend { return blobstore.NewFolder(t.TempDir()) })
}

func TestFolderIsPrivate(t *testing.T) {
	t.Parallel()
	root := filepath.Join(t.TempDir(), "blobs")
	if err := blobstore.New(blobstore.NewFolder(root)).Put(t.Context(), "a/b", []byte("secret")); err != nil {
		t.Fatal(err)
	}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestCreateSucceedsWhileOtherKeysEmptyItsFolder(t *testing.T) {
	t.Parallel()
	folder := blobstore.NewFolder(t.TempDir())
	var writers sync.WaitGroup
	for i := range 4 {
		writers.Go(func() {
			key := fmt.Sprint("shared/folder/", i)
			for range 1000 {
				if err := folder.Create(t.Context(), key, strings.NewReader(key)); err != nil {
					t.Errorf("Create(%s) = %v", key, err)
					return
				}
				if err := folder.Delete(t.Context(), key); err != nil {
					t.Errorf("Delete(%s) = %v", key, err)
					return
				}
			}
		})
	}
	writers.Wait()
}

func TestWriteSucceedsWhileItsKeyIsDeleted(t *testing.T) {
	t.Parallel()
	folder := blobstore.NewFolder(t.TempDir())
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			const key = "shared/folder/key"
			for range 500 {
				if err := cmp.Or(folder.Write(t.Context(), key, strings.NewReader(key)), folder.Delete(t.Context(), key)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
}
