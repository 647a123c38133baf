// Package schemafetch fills the schema cache from providers that are installed or can be downloaded.
// It runs a provider only after the package has passed every available checksum and signature check.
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

	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Store is a schema cache, either local or on a server.
type Store interface {
	ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error)
	Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error]
}

// Release is one version of a provider.
type Release struct{ Provider, Version string }

func (r Release) String() string { return r.Provider + " " + r.Version }

// ParseRelease reads an address, which may be short, and a version, which may be empty.
func ParseRelease(address, version string) (r Release, err error) {
	// Normalize requires a version, so an empty one is given a placeholder.
	pins, err := schemacache.Pins{address: cmp.Or(version, "0.0.0")}.Normalize()
	for provider, normalized := range pins {
		r.Provider = provider
		if version != "" {
			r.Version = normalized
		}
	}
	return r, err
}

// Fetcher reads providers' schemas into a Store. It remembers what it has looked up, so it serves
// one command, on one goroutine.
type Fetcher struct {
	Store Store
	// Lock holds the hashes that a package must match, for the releases that it names.
	Lock Lock
	// Timeout is how long a provider may run.
	Timeout time.Duration
	// Replace reads a release again though it is cached, and accepts a different schema.
	Replace bool
	// Done is called for each release that was read, or was asked for and found in the cache.
	Done func(schemacache.Entry)
	// Warn is called when a provider is unsigned, or is skipped, or fails while others go on.
	Warn func(error)

	// Source and Progress are needed only for downloads. Progress wraps the body of each.
	Source   registry.Source
	Progress func(r Release, size int64, body io.Reader) io.ReadCloser
	// Allow limits the providers that may run merely because a state names them.
	Allow Allow

	cached      map[Release]schemacache.Entry
	published   map[string][]string
	qualified   map[string]string
	unavailable map[Release]error
	downloads   int
}

// ListCached lists the store's releases, the first time that it is called. Calling it before a
// loop over releases reports an unreachable store once, and not for each release.
func (f *Fetcher) ListCached(ctx context.Context) error {
	if f.cached != nil {
		return nil
	}
	cached := map[Release]schemacache.Entry{}
	if !f.Replace {
		for entry, err := range f.Store.Schemas(ctx) {
			if err != nil {
				return err
			}
			cached[Release{entry.Provider, entry.Version}] = entry
		}
	}
	f.cached, f.published, f.qualified, f.unavailable = cached, map[string][]string{}, map[string]string{}, map[Release]error{}
	return nil
}

// isCached is false for a damaged release, so that reading it again repairs it.
func (f *Fetcher) isCached(r Release) bool {
	entry, found := f.cached[r]
	return found && !entry.Damaged
}

// unlessCached calls read if the store lacks the release, and otherwise reports the cached entry. ListCached must come first.
func (f *Fetcher) unlessCached(r Release, read func() error) error {
	if !f.isCached(r) {
		return read()
	}
	f.Done(f.cached[r])
	return nil
}

// Add reads a package that is on disk.
func (f *Fetcher) Add(ctx context.Context, p Package) error {
	return wrap(p.Release, f.read(ctx, p, nil))
}

// Fetch downloads a release and reads it, unless it is cached. An empty version means the lock
// file's, or else the newest.
func (f *Fetcher) Fetch(ctx context.Context, r Release) error {
	if err := f.ListCached(ctx); err != nil {
		return err
	}
	r.Version = cmp.Or(r.Version, f.Lock.Pins[r.Provider])
	if r.Version == "" {
		versions, err := f.publishedVersions(ctx, r.Provider)
		if err != nil {
			return err
		}
		r.Version = versions[len(versions)-1]
	}
	return f.unlessCached(r, func() error { return wrap(r, f.download(ctx, r)) })
}

// ErrIncomplete means that some attempts failed, and that Warn was told why.
var ErrIncomplete = errors.New("not every provider could be read")

// AttemptAll warns of each failure as it happens and continues, so that one bad provider does not stop the others.
func AttemptAll[T any](ctx context.Context, f *Fetcher, items iter.Seq[T], attempt func(T) error) (failure error) {
	for item := range items {
		err := attempt(item)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			f.Warn(err)
			failure = ErrIncomplete
		}
	}
	return failure
}

// wrap names the release in an error, if there is one.
func wrap(r Release, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r, err)
}

func parseAddress(address string) (tfaddr.Provider, error) {
	parsed, err := tfaddr.ParseProviderSource(address)
	if err == nil && parsed.IsBuiltIn() {
		err = fmt.Errorf("%w: it is part of Terraform; to cache a newer one, import it with --pin %s=VERSION", registry.ErrNotPublished, address)
	}
	return parsed, err
}

func (f *Fetcher) download(ctx context.Context, r Release) error {
	address, err := parseAddress(r.Provider)
	if err != nil {
		return err
	}
	remote, err := f.Source.Locate(ctx, address, r.Version)
	if err != nil {
		return err
	}
	if remote.Unsigned {
		f.Warn(fmt.Errorf("%s is unsigned on %s. As in OpenTofu, only its checksum is checked", r, remote.Origin))
		remote.Origin += " (unsigned)"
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
	f.downloads++
	progress := f.Progress(r, size, io.LimitReader(body, maxArchive+1))
	size, err = io.Copy(file, progress)
	if err := errors.Join(err, file.Close(), progress.Close()); err != nil {
		return fmt.Errorf("downloading the package: %w", err)
	}
	if size > maxArchive {
		return errTooLarge
	}
	return f.read(ctx, Package{Release: r, Path: file.Name(), Origin: remote.Origin}, remote.Hashes)
}

// read checks a package against its source's hashes and the lock file's, runs it, and caches its schemas.
func (f *Fetcher) read(ctx context.Context, p Package, sourceHashes []string) error {
	if err := p.check(sourceHashes, p.Origin+" gives"); err != nil {
		return fmt.Errorf("%w; try again, and if that fails, tell its owner", err)
	}
	if err := p.check(f.Lock.hashesOf(p.Release), "the lock file records"); err != nil {
		return fmt.Errorf("%w; if the lock file was made on another platform, run `terraform providers lock -platform=%s`", err, registry.Platform)
	}
	dir := p.Path
	if p.isArchive() {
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
	if err == nil && p.isArchive() {
		err = os.Chmod(executable, 0o700) // An archive that was made on Windows has no modes.
	}
	if err != nil {
		return err
	}
	dump, err := provider.Read(ctx, executable, p.Provider, f.Timeout)
	if err != nil {
		return err
	}
	entries, err := f.Store.ImportSchemas(ctx, dump, schemacache.ImportOptions{
		Pins: schemacache.Pins{p.Provider: p.Version}, Source: p.Origin, Replace: f.Replace || f.cached[p.Release].Damaged,
	})
	for _, entry := range entries {
		f.Done(entry)
		if entry.Changed = false; f.cached != nil {
			f.cached[p.Release] = entry
		}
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
