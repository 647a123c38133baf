package schemafetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/statemill/statemill/internal/helpers/iowatch"
	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/schemacache"
)

// packageError means that a package gave no schema, and would give none if it were downloaded again.
type packageError struct{ error }

func (e packageError) Unwrap() error { return e.error }

// inTempDir gives use an empty folder, and removes it afterwards.
func (f *Fetcher) inTempDir(use func(dir string) error) (err error) {
	dir := f.TempDir
	if dir == "" {
		dir, err = os.MkdirTemp("", "statemill-")
	} else if err = os.RemoveAll(dir); err == nil {
		err = os.Mkdir(dir, 0o700) // This fails if someone else has put something there meanwhile.
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(dir)
}

// fetch gets a release from the source, and reads it.
func (f *Fetcher) fetch(ctx context.Context, r Release) error {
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
	f.downloads++
	if f.starting != nil {
		f.starting(r)
	}
	return f.inTempDir(func(dir string) error {
		p := Package{Release: r, Path: remote.Path, Origin: remote.Origin}
		if p.Path == "" {
			p.Path = filepath.Join(dir, "package.zip")
			if err := f.download(ctx, remote, p); err != nil {
				return err
			}
		}
		return f.read(ctx, dir, p, remote.Hashes)
	})
}

func (f *Fetcher) download(ctx context.Context, from registry.Package, to Package) error {
	body, size, err := from.Open(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	if size > maxArchive {
		return packageError{errTooLarge}
	}
	file, err := os.Create(to.Path)
	if err != nil {
		return err
	}
	source := &iowatch.ErrorRecorder{Reader: io.LimitReader(body, maxArchive+1)}
	progress := io.NopCloser(source)
	if f.Progress != nil {
		progress = f.Progress(to.Release, size, source)
	}
	size, err = io.Copy(file, progress)
	switch err := errors.Join(err, file.Close(), progress.Close()); {
	case source.Err != nil:
		return registry.UnreachableError{Err: fmt.Errorf("downloading the package from %s: %w", from.Origin, err)}
	case err != nil:
		return fmt.Errorf("downloading the package: %w", err)
	case size > maxArchive:
		return packageError{errTooLarge}
	default:
		return nil
	}
}

// read runs a package, and caches its schemas.
func (f *Fetcher) read(ctx context.Context, tempDir string, p Package, sourceHashes []string) error {
	dump, err := f.run(ctx, tempDir, p, sourceHashes)
	if err != nil && ctx.Err() == nil && !errors.Is(err, syscall.ENOSPC) {
		err = packageError{err}
	}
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

// run checks a package against its source's hashes and the lock file's, and returns the schemas that it gives.
func (f *Fetcher) run(ctx context.Context, tempDir string, p Package, sourceHashes []string) ([]byte, error) {
	if err := p.check(sourceHashes, p.Origin+" gives"); err != nil {
		return nil, fmt.Errorf("%w; try again, and if that fails, tell its owner", err)
	}
	if err := p.check(f.Lock.hashesOf(p.Release), "the lock file records"); err != nil {
		return nil, fmt.Errorf("%w; if the lock file was made on another platform, run `terraform providers lock -platform=%s`", err, registry.Platform)
	}
	dir := p.Path
	if p.isArchive() {
		dir = filepath.Join(tempDir, "unpacked")
		if err := unpack(ctx, p.Path, dir); err != nil {
			return nil, err
		}
	}
	executable, err := findExecutable(dir, path.Base(p.Provider))
	if err == nil && p.isArchive() {
		err = os.Chmod(executable, 0o700) // An archive that was made on Windows has no modes.
	}
	if err != nil {
		return nil, err
	}
	program := provider.Program{Executable: executable}
	if p.isArchive() || isPackageFolder(dir) {
		program.Dir = dir
	}
	return provider.Read(ctx, program, p.Provider, f.Timeout)
}

// isPackageFolder reports whether a provider may read all that is in path. A plugin cache's folder is
// named for the platform. A link to any other, such as a working folder, could lead to state.
func isPackageFolder(path string) bool {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	info, err := os.Stat(target)
	return err == nil && info.IsDir() && filepath.Base(target) == registry.Platform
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
