package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/terraform/workdir"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Dir is the state files and backups beneath a folder, or one file.
type Dir struct {
	Path    string
	Naming  Naming
	Workers int
	// MaxSize is the size of the largest state to read.
	MaxSize int64
	Notef   Notef
}

// List implements Source. It reads every file, because a file's ID comes from its content.
func (d Dir) List(ctx context.Context) ([]*Item, error) {
	files, err := d.find(ctx)
	if err != nil {
		return nil, err
	}
	// Checking a file is CPU-bound, and a server on this machine needs a processor for its live work.
	err = parallel.ForEach(ctx, min(d.Workers, max(1, runtime.GOMAXPROCS(0)-1)), files, func(_ context.Context, f *Item) error {
		if f.Outcome == Remaining {
			if err := identify(f, d.MaxSize); err != nil {
				f.Finish(err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	orderFiles(Select(files, Remaining))
	slices.SortStableFunc(files, func(a, b *Item) int {
		return cmp.Or(cmp.Compare(a.Workspace.String(), b.Workspace.String()), b.Time.Compare(a.Time), cmp.Compare(b.serial, a.serial))
	})
	return files, nil
}

func (d Dir) find(ctx context.Context) (files []*Item, err error) {
	start, err := filepath.Abs(d.Path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(start)
	if err != nil {
		return nil, err
	}
	root := filepath.Dir(start)
	if info.IsDir() {
		root, start = start, start+string(filepath.Separator) // The separator follows a link.
	}
	names := d.Naming.in(filepath.Base(root))
	err = filepath.WalkDir(start, func(path string, entry fs.DirEntry, unread error) error {
		relative, err := filepath.Rel(root, path)
		if err != nil {
			return err
		}
		f := &Item{file: path}
		f.Source = api.Source{Kind: api.FromDir, ID: filepath.ToSlash(relative)}
		switch {
		case unread != nil:
			f.Finish(unread)
			files = append(files, f)
		case entry.IsDir() && (entry.Name() == ".git" || entry.Name() == ".terraform"):
			return fs.SkipDir
		case !entry.IsDir() && names.name(f, f.Source.ID):
			d.describe(f, stateFile().FindStringSubmatch(entry.Name()))
			files = append(files, f)
		}
		return ctx.Err()
	})
	if err == nil && len(Unnamed(files)) == len(files) {
		err = fmt.Errorf("%s has no state files. %s", d.Path, d.Naming.adviseOnUnnamed(files))
	}
	names.failCollisions()
	return files, err
}

// describe fills in what a file's name and neighbours tell. name is its match of stateFile, or nil.
func (d Dir) describe(f *Item, name []string) {
	f.open = func(context.Context) (io.ReadCloser, error) { return os.Open(f.file) }
	if name == nil {
		return
	}
	if seconds, err := strconv.ParseUint(name[3], 10, 32); err == nil && len(name[3]) == len("1700000000") {
		f.Time = time.Unix(int64(seconds), 0)
	}
	// A lock file describes the present, so it says nothing of a backup.
	if !strings.HasSuffix(f.file, ".backup") {
		f.findPins = func(context.Context) (schemacache.Pins, error) { return d.pinsBeside(f.file), nil }
	}
}

func (d Dir) pinsBeside(state string) schemacache.Pins {
	path := workdir.FindLockFile(state)
	if path == "" {
		return nil
	}
	var lock schemacache.LockFile
	text, err := os.ReadFile(path)
	if err == nil {
		lock, err = schemacache.ParseLockFile(text)
	}
	if err != nil {
		d.Notef("going on without %s: %v", path, err)
	}
	return lock.Pins
}

func identify(f *Item, maxSize int64) error {
	info, err := os.Stat(f.file)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0:
		return skip(skipEmpty) // Terraform leaves one behind when state moves to a backend.
	}
	// A copy has a new modification time, and keeps the time in its name.
	if f.Time.IsZero() || info.ModTime().Before(f.Time) {
		f.Time = info.ModTime()
	}
	content, err := os.Open(f.file)
	if err != nil {
		return err
	}
	defer content.Close()
	described, err := ingest.Describe(PlainState(content, maxSize))
	if err != nil {
		return err
	}
	f.serial, f.lineage, f.digest = described.Serial, described.Lineage, described.SHA256
	f.ID = ingest.ContentID(f.digest)
	return nil
}

// orderFiles makes times follow serials within each lineage, since a checkout or a copy gives files any
// times at all. It also skips all but one of the files that have the same content.
func orderFiles(files []*Item) {
	for _, sameLineage := range groupBy(files, func(f *Item) [2]string { return [2]string{f.Workspace.String(), f.lineage} }) {
		// Of identical files, the one that is no backup sorts first, and it has the lock file.
		slices.SortFunc(sameLineage, func(a, b *Item) int { return cmp.Or(cmp.Compare(b.serial, a.serial), cmp.Compare(a.file, b.file)) })
		seen := map[string]bool{}
		var ceiling, earliest time.Time
		for i, f := range sameLineage {
			if seen[f.ID] {
				f.Finish(skip(skipDuplicate))
			}
			seen[f.ID] = true
			if i > 0 && f.serial != sameLineage[i-1].serial {
				ceiling = earliest
			}
			if !ceiling.IsZero() && f.Time.After(ceiling) {
				f.Time = ceiling
			}
			if f.Outcome == Remaining && (earliest.IsZero() || f.Time.Before(earliest)) {
				earliest = f.Time
			}
		}
	}
}
