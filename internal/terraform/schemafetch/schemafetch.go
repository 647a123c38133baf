// Package schemafetch fills the schema cache from providers that are installed or can be downloaded.
// It runs a provider only after the package has passed every available checksum and signature check.
package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Store is a schema cache, either local or on a server.
type Store interface {
	ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error)
	Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error]
}

// Release is one version of a provider.
type Release api.Release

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

// Fetcher reads providers' schemas into a Store. It remembers what it has looked up, and is for
// one goroutine.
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

	// Source is needed only for downloads. Progress, if set, wraps the body of each.
	Source   registry.Source
	Progress func(r Release, size int64, body io.Reader) io.ReadCloser
	// Allow limits the providers that may run merely because a state names them.
	Allow Allow
	// FlagPrefix comes before allow and mirror, in the names of the flags that messages advise.
	FlagPrefix string
	// TempDir, if set, is the one folder to download and unpack in. What a kill leaves there is removed the next time.
	TempDir string

	// noConfinement is set in a follower on a system that cannot confine providers. It then allows only the default.
	noConfinement error

	cached    map[Release]schemacache.Entry
	published map[string][]string
	qualified map[string]string
	// unpublished has the releases that the source lacks, and unusable those that it gave and that gave no schema.
	unpublished, unusable map[Release]error
	downloads             int
	// maxDownloads, if set, lowers the limit of one search.
	maxDownloads int
	// starting, if set, is told of each release as its download begins.
	starting func(Release)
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
	f.cached, f.unpublished = cached, map[Release]error{}
	if f.published == nil {
		f.published, f.qualified, f.unusable = map[string][]string{}, map[string]string{}, map[Release]error{}
	}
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
	return wrap(p.Release, f.inTempDir(func(dir string) error { return f.read(ctx, dir, p, nil) }))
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
	return f.unlessCached(r, func() error { return wrap(r, f.fetch(ctx, r)) })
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
