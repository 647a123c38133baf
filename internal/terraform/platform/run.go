package platform

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
)

const (
	// maxSchemas is what a statemill server accepts. The AWS provider's take 19 MB.
	maxSchemas = 256 << 20
	// maxArchive bounds a configuration both packed and unpacked.
	maxArchive  = 1 << 30
	maxLockFile = 1 << 20
)

// RunSchemas returns the provider schemas that a run used, as `terraform providers schema -json`
// prints them. The call is in beta, and is refused for a run that has none.
func (c *Client) RunSchemas(ctx context.Context, runID string) ([]byte, error) {
	body, err := c.download(ctx, "download the run's schemas", runLink(runID, "plan/json-schema"), maxSchemas)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// RunLockFile returns the .terraform.lock.hcl in the folder dir of a run's configuration, or
// fs.ErrNotExist. It reads the archive only as far as that file.
func (c *Client) RunLockFile(ctx context.Context, runID, dir string) ([]byte, error) {
	body, err := c.download(ctx, "download the run's configuration", runLink(runID, "configuration-version/download"), maxArchive)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	unpacked, err := gzip.NewReader(body)
	if err != nil {
		return nil, fmt.Errorf("reading the run's configuration: %w", err)
	}
	archive, wanted := tar.NewReader(io.LimitReader(unpacked, maxArchive)), path.Join("/", dir, ".terraform.lock.hcl")
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil, fs.ErrNotExist
		case err != nil:
			return nil, fmt.Errorf("reading the run's configuration: %w", err)
		case header.Typeflag == tar.TypeReg && path.Join("/", header.Name) == wanted && header.Size <= maxLockFile:
			return io.ReadAll(archive)
		}
	}
}

func runLink(runID, file string) Link { return newLink("runs/" + url.PathEscape(runID) + "/" + file) }
