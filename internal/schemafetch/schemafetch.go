// Package schemafetch fills the schema cache from providers that are installed or can be downloaded.
// It decides which may run: none does before it has passed every check that is to be had.
package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/statemill/statemill/internal/schemafetch/provider"
	"github.com/statemill/statemill/internal/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Store is a schema cache, here or on a server.
type Store interface {
	ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error)
	Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error]
}

// Release is one version of a provider.
type Release struct{ Provider, Version string }

func (r Release) String() string { return r.Provider + " " + r.Version }

// ParseRelease reads an address, which may be short, and a version, which may be empty.
func ParseRelease(address, version string) (r Release, err error) {
	pins, err := schemacache.Pins{address: cmp.Or(version, "0.0.0")}.Normalize()
	for r.Provider, r.Version = range pins {
	}
	if version == "" {
		r.Version = ""
	}
	return r, err
}

// Acquirer is for one command, and one goroutine.
type Acquirer struct {
	Store Store
	// Lock holds the hashes that a package must match, for the releases that it names.
	Lock Lock
	// Timeout is how long a provider may run.
	Timeout time.Duration
	// Replace reads a release again though it is cached, and accepts a different schema.
	Replace bool
	// Done hears of each release that was read.
	Done func(schemacache.Entry)

	// Source and Progress are needed for downloads. Progress returns a writer that is given a copy of one.
	Source   registry.Source
	Progress func(r Release, size int64) io.WriteCloser
	// Allow covers the providers that may run on a state's say.
	Allow Allow

	cached      map[Release]schemacache.Entry
	published   map[string][]string
	unpublished map[Release]error
	downloads   int
}

// Cached returns what the store has of a release, if that need not be read again.
func (a *Acquirer) Cached(ctx context.Context, r Release) (entry schemacache.Entry, found bool, err error) {
	err = a.ListCached(ctx)
	entry, found = a.cached[r]
	return entry, found, err
}

// ListCached asks the store what it has, once. Calling it first tells a store that cannot be reached from a release that fails.
func (a *Acquirer) ListCached(ctx context.Context) error {
	if a.cached != nil {
		return nil
	}
	cached := map[Release]schemacache.Entry{}
	if !a.Replace { // Listing fails on a damaged entry, which is what Replace repairs.
		for entry, err := range a.Store.Schemas(ctx) {
			if err != nil {
				return err
			}
			cached[Release{entry.Provider, entry.Version}] = entry
		}
	}
	a.cached = cached
	return nil
}

// Add reads a package that is on disk.
func (a *Acquirer) Add(ctx context.Context, p Package) error {
	if err := a.read(ctx, p, nil); err != nil {
		return fmt.Errorf("%s: %w", p.Release, err)
	}
	return nil
}

// Fetch downloads a release and reads it, unless it is cached.
func (a *Acquirer) Fetch(ctx context.Context, r Release) error {
	if _, cached, err := a.Cached(ctx, r); err != nil || cached {
		return err
	}
	if err := a.download(ctx, r); err != nil {
		return fmt.Errorf("%s: %w", r, err)
	}
	return nil
}

func parseAddress(address string) (tfaddr.Provider, error) {
	parsed, err := tfaddr.ParseProviderSource(address)
	if err == nil && parsed.IsBuiltIn() {
		err = fmt.Errorf("%w: it is part of Terraform; to cache a newer one, import it with --pin %s=VERSION", registry.ErrNotPublished, address)
	}
	return parsed, err
}

func (a *Acquirer) download(ctx context.Context, r Release) error {
	address, err := parseAddress(r.Provider)
	if err != nil {
		return err
	}
	remote, err := a.Source.Locate(ctx, address, r.Version)
	if err != nil {
		return err
	}
	body, size, err := remote.Open(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	if size > maxArchive {
		return errTooLarge
	}
	file, err := os.CreateTemp("", "statemill-*.zip")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	a.downloads++
	progress := a.Progress(r, size)
	size, err = io.Copy(io.MultiWriter(file, progress), io.LimitReader(body, maxArchive+1))
	if err := errors.Join(err, file.Close(), progress.Close()); err != nil {
		return fmt.Errorf("downloading the package: %w", err)
	}
	if size > maxArchive {
		return errTooLarge
	}
	return a.read(ctx, Package{Release: r, Path: file.Name(), Packed: true, Origin: remote.Origin}, remote.Hashes)
}

// read checks a package against its source's hashes and the lock file's, runs it, and caches its schemas.
func (a *Acquirer) read(ctx context.Context, p Package, vouched []string) error {
	if len(vouched) > 0 {
		if err := p.check(vouched, p.Origin+" gives"); err != nil {
			return fmt.Errorf("%w; try again, and if that fails, tell its owner", err)
		}
	}
	if locked := a.Lock.hashesOf(p.Release); len(locked) > 0 {
		if err := p.check(locked, "the lock file records"); err != nil {
			return fmt.Errorf("%w; if the lock file was made on another platform, run `terraform providers lock -platform=%s`", err, registry.Platform)
		}
	}
	dir := p.Path
	if p.Packed {
		var err error
		if dir, err = os.MkdirTemp("", "statemill-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := unpack(ctx, p.Path, dir); err != nil {
			return err
		}
	}
	executable, err := findExecutable(dir, path.Base(p.Provider))
	if err != nil {
		return err
	}
	dump, err := provider.Read(ctx, executable, p.Provider, a.Timeout)
	if err != nil {
		return err
	}
	entries, err := a.Store.ImportSchemas(ctx, dump, schemacache.ImportOptions{
		Pins: schemacache.Pins{p.Provider: p.Version}, Source: p.Origin, Replace: a.Replace,
	})
	for _, entry := range entries {
		if a.cached != nil {
			a.cached[p.Release] = entry
		}
		a.Done(entry)
	}
	return err
}

// findExecutable takes a package's folder or, in Terraform 0.12's layout, the executable itself.
func findExecutable(dir, name string) (string, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return dir, err
	}
	prefix := executablePrefix + name
	candidates, _ := fs.Glob(os.DirFS(dir), prefix+"*")
	for _, candidate := range candidates {
		rest, file := strings.TrimPrefix(candidate, prefix), filepath.Join(dir, candidate)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && (rest == "" || rest[0] == '_' || rest[0] == '.') {
			return file, nil
		}
	}
	return "", fmt.Errorf("the package has no executable named %s", prefix)
}
