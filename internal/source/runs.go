package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/statemill/statemill/internal/client"
	"github.com/statemill/statemill/internal/platform"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	// A workspace's runs are asked for a file, newest first, until this many in a row have had none.
	maxMisses = 3
	// After this many misses in all, and no run that had the file, one miss is enough.
	maxFruitless = 10
)

// runs finds out which schemas the platform's runs used.
type runs struct {
	client *platform.Client
	store  Store
	notef  Notef

	schemas, lockFiles offer
	// imported is by the digest of a run's schemas, which rarely differ from the run's before.
	imported memo[[sha256.Size]byte]
}

func newRuns(client *platform.Client, store Store, notef Notef) *runs {
	return &runs{client: client, store: store, notef: notef}
}

// offer is what has been learnt about one kind of file, across workspaces.
type offer struct {
	hits, misses atomic.Int64
	noted        sync.Once
}

// workspaceRuns is runs for one workspace.
type workspaceRuns struct {
	*runs
	dir                  string
	schemaGate, lockGate gate
	// byRun saves asking twice about a run that wrote several versions.
	byRun memo[string]
}

func (r *runs) in(w platform.Workspace) *workspaceRuns {
	return &workspaceRuns{runs: r, dir: w.Dir, schemaGate: gate{offer: &r.schemas}, lockGate: gate{offer: &r.lockFiles}}
}

// pins returns the best that the platform has of a run: its own schemas, its lock file, or nothing.
func (w *workspaceRuns) pins(ctx context.Context, runID string) (schemacache.Pins, error) {
	return w.byRun.get(runID, func() (schemacache.Pins, error) {
		pins, err := w.schemaGate.pass(func() (schemacache.Pins, error) { return w.fromSchemas(ctx, runID) })
		if err != nil || len(pins) > 0 {
			return pins, err
		}
		return w.lockGate.pass(func() (schemacache.Pins, error) { return w.fromLockFile(ctx, runID) })
	})
}

func (w *workspaceRuns) fromSchemas(ctx context.Context, runID string) (schemacache.Pins, error) {
	dump, err := platform.Retry(ctx, func() ([]byte, error) { return w.client.RunSchemas(ctx, runID) })
	if err != nil {
		return nil, w.doWithout(ctx, &w.schemas, "schemas", runID, err)
	}
	return w.imported.get(sha256.Sum256(dump), func() (schemacache.Pins, error) {
		entries, err := w.store.ImportSchemas(ctx, dump, schemacache.ImportOptions{Unversioned: true, Source: "platform " + runID})
		if isRefusal(err) {
			return nil, w.doWithout(ctx, &w.schemas, "schemas", runID, err)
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
	text, err := platform.Retry(ctx, func() ([]byte, error) { return w.client.RunLockFile(ctx, runID, w.dir) })
	if err == nil {
		lock, err = schemacache.ParseLockFile(text)
	}
	if err != nil {
		return nil, w.doWithout(ctx, &w.lockFiles, "lock file", runID, err)
	}
	return lock.Pins, nil
}

// doWithout passes over a file that cannot be had. The first that is not simply absent is worth a note.
func (r *runs) doWithout(ctx context.Context, o *offer, file, runID string, err error) error {
	if ctx.Err() != nil || errors.As(err, new(client.FatalError)) {
		return err
	}
	if !platform.IsRefused(err) && !errors.Is(err, fs.ErrNotExist) {
		o.noted.Do(func() { r.notef("going on without the %s of %s, and perhaps of other runs: %v", file, runID, err) })
	}
	return nil
}

// gate stops the asking for one kind of file in one workspace, once that has proved useless.
type gate struct {
	*offer
	mu sync.Mutex
	// missed counts the latest answers that had nothing. While flowing, the latest had something.
	missed  int
	flowing bool
}

func (g *gate) pass(find func() (schemacache.Pins, error)) (pins schemacache.Pins, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.missed >= maxMisses, g.missed > 0 && g.hits.Load() == 0 && g.misses.Load() >= maxFruitless:
		return nil, nil
	case g.flowing:
		g.mu.Unlock()
		pins, err = find()
		g.mu.Lock()
	default:
		pins, err = find() // One at a time, or every worker would ask before the first had learnt.
	}
	if g.flowing = len(pins) > 0; g.flowing {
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
