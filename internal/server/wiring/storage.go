// Package wiring turns settings into running stages.
package wiring

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
	"github.com/statemill/statemill/pkg/schemacache"
)

// DataDir is the setting that says where one machine's data lives.
type DataDir struct {
	DataDir string `placeholder:"DIR" help:"Folder for the embedded server's data and the schema cache (default: ~/.local/share/statemill)."`
}

// Path returns the place of a file in the data folder.
func (d DataDir) Path(name string) (string, error) {
	if d.DataDir != "" {
		return filepath.Join(d.DataDir, name), nil
	}
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "statemill", name), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no place for data: set --data-dir: %w", err)
	}
	return filepath.Join(home, ".local", "share", "statemill", name), nil
}

// Storage is the settings for the blob store and the schema cache in it.
type Storage struct {
	BlobURL         string       `name:"blob-url" placeholder:"URL" help:"Blob store: a folder, or an s3://, gs:// or azblob:// URL (default: blobs in the data folder)."`
	SchemaCacheSize command.Size `default:"64MiB" placeholder:"SIZE" help:"Memory for compiled schemas (default: ${default})."`
}

// OpenBlobs opens the blob store.
func (s Storage) OpenBlobs(ctx context.Context, data DataDir) (*blobstore.Store, error) {
	backend, err := s.openBackend(ctx, data)
	if err != nil {
		return nil, err
	}
	return blobstore.New(backend), nil
}

func (s Storage) openBackend(ctx context.Context, data DataDir) (blobstore.Backend, error) {
	location := s.BlobURL
	if location == "" {
		var err error
		if location, err = data.Path("blobs"); err != nil {
			return nil, err
		}
	}
	if !bucket.IsURL(location) {
		return blobstore.NewFolder(location), nil
	}
	// The SDKs refresh credentials under this context, and must go on doing so while work drains.
	opened, err := bucket.Open(context.WithoutCancel(ctx), location)
	if err != nil {
		return nil, command.Usagef("%v", err)
	}
	return opened.Backend(), nil
}

// Schemas returns the schema cache that lives in blobs.
func (s Storage) Schemas(blobs *blobstore.Store) *schemacache.Cache {
	return schemacache.New(blobs, schemacache.Options{MaxBytes: int64(s.SchemaCacheSize)})
}
