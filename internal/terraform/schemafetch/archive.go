package schemafetch

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/dirhash"
)

// The AWS provider is an archive of under 200 MB, with two files and under 1 GB in it.
const (
	maxArchive  = 1 << 30
	maxUnpacked = 2 << 30
	maxFiles    = 10_000
)

var errTooLarge = errors.New("the package is past the limit of 1 GiB")

// check requires the package to match one of the hashes, if there are any. A zh: hash covers an
// archive's bytes, and an h1: hash covers the files.
func (p Package) check(hashes []string, source string) error {
	if len(hashes) == 0 {
		return nil
	}
	if hash, err := p.archiveHash(); err != nil || hash != "" && slices.Contains(hashes, hash) {
		return err
	}
	if slices.ContainsFunc(hashes, func(h string) bool { return strings.HasPrefix(h, "h1:") }) {
		if hash, err := p.contentHash(); err != nil || slices.Contains(hashes, hash) {
			return err
		}
	}
	return fmt.Errorf("the package does not match any checksum that %s, so it was not run", source)
}

// archiveHash returns "" for a package that is already unpacked.
func (p Package) archiveHash() (string, error) {
	if !p.isArchive() {
		return "", nil
	}
	file, err := os.Open(p.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("zh:%x", hash.Sum(nil)), err
}

func (p Package) contentHash() (string, error) {
	if !p.isArchive() {
		// `terraform init` links to the folder in a plugin cache.
		dir, err := filepath.EvalSymlinks(p.Path)
		if err != nil {
			return "", err
		}
		return dirhash.HashDir(dir, "", dirhash.Hash1)
	}
	// Hashing expands the archive, so its limits are checked first.
	archive, err := openArchive(p.Path)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	hash, err := dirhash.HashZip(p.Path, dirhash.Hash1)
	if err != nil {
		return "", fmt.Errorf("the archive is damaged: %w", err)
	}
	return hash, nil
}

// openArchive checks the limits against the table of contents. That is enough, because reading a
// file fails once it passes the size given there.
func openArchive(path string) (*zip.ReadCloser, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, fmt.Errorf("the package cannot be read as a zip archive: %w", err)
	}
	if err := checkContents(archive.File); err != nil {
		return nil, errors.Join(err, archive.Close())
	}
	return archive, nil
}

func checkContents(files []*zip.File) error {
	if len(files) > maxFiles {
		return fmt.Errorf("the archive has more files than the limit of %d", maxFiles)
	}
	remaining := uint64(maxUnpacked)
	for _, f := range files {
		switch {
		case !filepath.IsLocal(f.Name) || strings.Contains(f.Name, `\`):
			return fmt.Errorf("the archive's file %.100q would escape its folder", f.Name)
		case !f.Mode().IsRegular() && !f.Mode().IsDir():
			return fmt.Errorf("the archive's file %.100q is a link or a device, which could escape its folder", f.Name)
		case f.UncompressedSize64 > remaining:
			return errors.New("the archive expands past the limit of 2 GiB")
		}
		remaining -= f.UncompressedSize64
	}
	return nil
}

func unpack(ctx context.Context, path, dir string) error {
	archive, err := openArchive(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	// Closing the archive is what stops a long copy.
	defer context.AfterFunc(ctx, func() { _ = archive.Close() })()
	if err := os.CopyFS(dir, archive); err != nil {
		return fmt.Errorf("unpacking the package: %.300w", cmp.Or(ctx.Err(), err))
	}
	return nil
}
