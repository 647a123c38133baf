package blobstore_test

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/internal/blobstore/blobtest"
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
