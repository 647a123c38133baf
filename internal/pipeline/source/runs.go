package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	// A workspace's runs are asked for a file, newest first, until this many in a row have had none.
	maxMisses = 3
	// After this many misses in all, and no run that had the file, one miss is enough.
	maxTotalMisses = 10
)

// runSchemas finds out which schemas the platform's runs used.
type runSchemas struct {
	Platform
	schemas, lockFiles fileStats
	// imported is by the digest of a run's schemas, which rarely differ from the run's before.
	imported memo[[sha256.Size]byte]
}

// fileStats counts the runs that had one kind of file and those that lacked it, across workspaces.
type fileStats struct {
	hits, misses atomic.Int64
	noted        sync.Once
}

// workspaceRuns finds the schemas of one workspace's runs.
type workspaceRuns struct {
	*runSchemas
	dir                        string
	schemaLimiter, lockLimiter missLimiter
	// byRun saves asking twice about a run that wrote several versions.
	byRun memo[string]
}

func (r *runSchemas) in(w platform.Workspace) *workspaceRuns {
	return &workspaceRuns{runSchemas: r, dir: w.Dir, schemaLimiter: missLimiter{fileStats: &r.schemas}, lockLimiter: missLimiter{fileStats: &r.lockFiles}}
}

// pins returns the best that the platform has of a run: its own schemas, its lock file, or nothing.
func (w *workspaceRuns) pins(ctx context.Context, runID string) (schemacache.Pins, error) {
	return w.byRun.get(runID, func() (schemacache.Pins, error) {
		pins, err := w.schemaLimiter.try(func() (schemacache.Pins, error) { return w.fromSchemas(ctx, runID) })
		if err != nil || len(pins) > 0 {
			return pins, err
		}
		return w.lockLimiter.try(func() (schemacache.Pins, error) { return w.fromLockFile(ctx, runID) })
	})
}

func (w *workspaceRuns) fromSchemas(ctx context.Context, runID string) (schemacache.Pins, error) {
	dump, err := platform.Retry(ctx, func() ([]byte, error) { return w.Client.RunSchemas(ctx, runID) })
	if err != nil {
		return nil, w.skipMissingFile(ctx, &w.schemas, "schemas", runID, err)
	}
	return w.imported.get(sha256.Sum256(dump), func() (schemacache.Pins, error) {
		entries, err := w.Store.ImportSchemas(ctx, dump, schemacache.ImportOptions{Unversioned: true, Source: "platform " + runID})
		if isRefusal(err) {
			return nil, w.skipMissingFile(ctx, &w.schemas, "schemas", runID, err)
		}
		pins := schemacache.Pins{}
		for _, e := range entries {
			pins[e.Provider] = e.Version
		}
		return pins, err
	})
}

func (w *workspaceRuns) fromLockFile(ctx context.Context, runID string) (schemacache.Pins, error) {
	var lock schemacache.LockFile
	text, err := platform.Retry(ctx, func() ([]byte, error) { return w.Client.RunLockFile(ctx, runID, w.dir) })
	if err == nil {
		lock, err = schemacache.ParseLockFile(text)
	}
	if err != nil {
		return nil, w.skipMissingFile(ctx, &w.lockFiles, "lock file", runID, err)
	}
	return lock.Pins, nil
}

// skipMissingFile ignores a file that cannot be read. It tells the user of the first that is not simply absent.
func (r *runSchemas) skipMissingFile(ctx context.Context, o *fileStats, file, runID string, err error) error {
	if ctx.Err() != nil || errors.As(err, new(client.FatalError)) {
		return err
	}
	if !platform.IsRefused(err) && !errors.Is(err, fs.ErrNotExist) {
		o.noted.Do(func() { r.Notef("going on without the %s of %s, and perhaps of other runs: %v", file, runID, err) })
	}
	return nil
}

// missLimiter stops asking for one kind of file in one workspace, once too many runs have lacked it.
type missLimiter struct {
	*fileStats
	mu sync.Mutex
	// missed counts the runs in a row that lacked the file. lastFound is set if the latest run had it.
	missed    int
	lastFound bool
}

func (g *missLimiter) try(find func() (schemacache.Pins, error)) (pins schemacache.Pins, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.missed >= maxMisses, g.missed > 0 && g.hits.Load() == 0 && g.misses.Load() >= maxTotalMisses:
		return nil, nil
	case g.lastFound:
		g.mu.Unlock()
		pins, err = find()
		g.mu.Lock()
	default:
		pins, err = find() // The lock is kept, or every worker would ask before the first had its answer.
	}
	g.lastFound = len(pins) > 0
	if g.lastFound {
		g.missed = 0
		g.hits.Add(1)
	} else if err == nil {
		g.missed++
		g.misses.Add(1)
	}
	return pins, err
}

// memo finds each key's pins once, however many goroutines ask.
type memo[K comparable] struct{ found sync.Map }

func (m *memo[K]) get(key K, find func() (schemacache.Pins, error)) (schemacache.Pins, error) {
	once, _ := m.found.LoadOrStore(key, sync.OnceValues(find))
	return once.(func() (schemacache.Pins, error))()
}
