package schemafetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/internal/terraform/workdir"
)

const executablePrefix = "terraform-provider-"

// Package is a provider on disk: a zip archive, a folder, or a bare executable.
type Package struct {
	Release
	Path string
	// Origin is recorded as the schema's source.
	Origin string
}

func (p Package) isArchive() bool { return strings.HasSuffix(p.Path, ".zip") }

func origin(folder string) string {
	absolute, _ := filepath.Abs(folder)
	return "folder " + filepath.Base(absolute)
}

// AddFolder reads the providers that a working folder's lock file selects, or else all that Scan finds.
// They must match lockFile, if one is given.
func (f *Fetcher) AddFolder(ctx context.Context, folder, lockFile string) (err error) {
	ownLock := filepath.Join(folder, workdir.LockFile)
	isWorkingFolder := exists(ownLock)
	if isWorkingFolder || lockFile != "" {
		if f.Lock, err = ReadLock(cmp.Or(lockFile, ownLock)); err != nil {
			return err
		}
	}
	if isWorkingFolder && len(f.Lock.Pins) > 0 {
		return AttemptAll(ctx, f, slices.Values(f.Lock.Releases()), func(r Release) error { return f.AddInstalled(ctx, folder, r) })
	}
	packages, err := Scan(folder)
	if len(packages) == 0 {
		return cmp.Or(err, fmt.Errorf("%s has no provider for %s: give a working folder after `terraform init`, or a plugin cache or mirror with HOST/NAMESPACE/NAME in it",
			folder, registry.Platform))
	}
	return AttemptAll(ctx, f, slices.Values(packages), func(p Package) error { return f.Add(ctx, p) })
}

// Sync sets f.Lock from a working folder, and reads the providers that the store lacks. Without mayAdd, it
// runs none and only warns of them, since a token for one workspace may still set its pins.
func (f *Fetcher) Sync(ctx context.Context, folder string, mayAdd bool) (err error) {
	f.Lock, err = ReadLock(filepath.Join(folder, workdir.LockFile))
	if errors.Is(err, fs.ErrNotExist) {
		// `terraform init` writes none for a configuration that needs no provider.
		if !exists(workdir.DataDir(folder)) || exists(workdir.InstallDir(folder)) {
			return fmt.Errorf("%s has no %s: run `terraform init` there first", folder, workdir.LockFile)
		}
	} else if err != nil {
		return err
	}
	if err := f.ListCached(ctx); err != nil {
		return err
	}
	return AttemptAll(ctx, f, slices.Values(f.Lock.Releases()), func(r Release) error {
		return f.unlessCached(r, func() error {
			if mayAdd {
				return f.AddInstalled(ctx, folder, r)
			}
			f.Warn(fmt.Errorf("%s is not cached, and adding it needs the role schemas for every workspace, so it is left for the server to fetch. "+
				"If the server cannot, run `statemill schemas fetch %s@%s` with a token that has that role", r, r.Provider, r.Version))
			return nil
		})
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// AddInstalled reads a release that the lock file selects from a working folder.
func (f *Fetcher) AddInstalled(ctx context.Context, folder string, r Release) error {
	if len(f.Lock.hashesOf(r)) == 0 {
		return fmt.Errorf("%s: the lock file has no checksum for it, so it was not run; run `terraform init`", r)
	}
	dir := filepath.Join(workdir.InstallDir(folder), filepath.FromSlash(r.Provider), r.Version, registry.Platform)
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("%s is not installed in %s; run `terraform init`, or `statemill schemas fetch` to download it", r, workdir.InstallDir(folder))
	}
	return f.Add(ctx, Package{Release: r, Path: dir, Origin: origin(folder)})
}

// Scan finds the packages for this platform in a plugin cache or a filesystem mirror, or in a
// working folder from before lock files. If a release is both packed and unpacked, it takes the unpacked one.
func Scan(folder string) ([]Package, error) {
	if _, err := os.ReadDir(folder); err != nil {
		return nil, err
	}
	var packages []Package
	for _, root := range []string{folder, filepath.Join(workdir.DataDir(folder), "plugins")} {
		for _, layout := range layouts {
			names, _ := fs.Glob(os.DirFS(root), layout.pattern)
			for _, name := range names {
				r, err := ParseRelease(layout.release(strings.Split(name, "/")))
				if err == nil && r.Version != "" && !slices.ContainsFunc(packages, func(p Package) bool { return p.Release == r }) {
					path := filepath.Join(root, filepath.FromSlash(name))
					packages = append(packages, Package{Release: r, Path: path, Origin: origin(folder)})
				}
			}
		}
	}
	return packages, nil
}

const zipSuffix = "_" + registry.Platform + ".zip"

// layouts are the ways to arrange packages in a folder. release takes the parts of a path that matches pattern.
var layouts = []struct {
	pattern string
	release func(parts []string) (address, version string)
}{
	{"*/*/*/*/" + registry.Platform, func(parts []string) (string, string) { return strings.Join(parts[:3], "/"), parts[3] }},
	{"*/*/*/" + executablePrefix + "*" + zipSuffix, func(parts []string) (string, string) {
		return strings.Join(parts[:3], "/"), strings.TrimSuffix(strings.TrimPrefix(parts[3], executablePrefix+parts[2]+"_"), zipSuffix)
	}},
	// Terraform 0.12 has terraform-provider-NAME_vVERSION_xPROTOCOL, and knows providers by name alone.
	{registry.Platform + "/" + executablePrefix + "*_v*", func(parts []string) (string, string) {
		name, version, _ := strings.Cut(strings.TrimPrefix(strings.TrimSuffix(parts[1], ".exe"), executablePrefix), "_v")
		version, _, _ = strings.Cut(version, "_")
		return name, version
	}},
}
