// Package follow takes in the versions that appear on the platform, as history.
package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/platform"
	"github.com/statemill/statemill/internal/source"
	"github.com/statemill/statemill/internal/spool"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// followWorkers is few, because each may hold a run's schemas in ingest's memory.
const followWorkers = 2

// Config is what a Follower needs.
type Config struct {
	Client   *platform.Client
	Ledger   *ledger.Ledger
	Ingester *ingest.Ingester
	Schemas  *schemacache.Cache
	Log      *zap.Logger
	Metrics  prometheus.Registerer
	// Watch is polled once in each Interval.
	Watch    pattern.Set
	Interval time.Duration
	// Lease is how long a silent replica stays the one that follows.
	Lease time.Duration
}

// Follower takes in the versions that appear on the platform. Every ingest replica runs one, and
// the one that holds the lease does the work.
type Follower struct {
	Config
	store   localStore
	started time.Time
	taken   prometheus.Counter
	errors  prometheus.Counter
}

// New returns a follower.
func New(config Config) *Follower {
	with := promauto.With(config.Metrics)
	return &Follower{
		Config: config, store: localStore{config.Ingester, config.Schemas}, started: time.Now().UTC().Truncate(time.Second),
		taken:  with.NewCounter(prometheus.CounterOpts{Name: "statemill_followed_total", Help: "Versions taken in by following the platform."}),
		errors: with.NewCounter(prometheus.CounterOpts{Name: "statemill_follow_errors_total", Help: "Failures to list or take in the platform's versions."}),
	}
}

// position is how far a workspace has been followed. Losing it costs only a longer listing.
type position struct {
	// Through is a time before which every version has been dealt with.
	Through time.Time `json:"through"`
	// Current is the platform's current version as of the last poll that left nothing to do.
	Current string `json:"current,omitempty"`
}

func (f *Follower) positionOf(w platform.Workspace) (events.Workspace, ledger.Register[position], error) {
	ws, err := events.ParseWorkspace(w.Org + "/" + w.Name)
	return ws, ledger.NewRegister[position](f.Ledger, "followed."+ws.Org+"."+ws.Name), err
}

// poll looks at the watched workspaces whose current version has changed.
func (f *Follower) poll(ctx context.Context, since time.Time) {
	for _, glob := range f.Watch {
		workspaces, err := source.MatchingWorkspaces(ctx, f.Client, glob)
		if err != nil {
			f.logError(ctx, string(glob), err)
			continue
		}
		_ = parallel.ForEach(ctx, followWorkers, workspaces, func(ctx context.Context, w platform.Workspace) error {
			_, register, err := f.positionOf(w)
			var m position
			if err == nil {
				m, _, err = register.Get(ctx)
			}
			if err == nil && (w.CurrentID == "" || w.CurrentID != m.Current) {
				_, err = f.catchUp(ctx, w, since)
			}
			f.logError(ctx, w.Org+"/"+w.Name, err)
			return nil
		})
	}
}

// catchUp takes in a workspace's current version, and those created since following began. It
// reports whether that left nothing to do.
func (f *Follower) catchUp(ctx context.Context, w platform.Workspace, since time.Time) (done bool, err error) {
	ws, register, err := f.positionOf(w)
	if err != nil {
		return false, err
	}
	before, rev, err := register.Get(ctx)
	if err != nil {
		return false, err
	}
	if !before.Through.IsZero() {
		since = before.Through
	}
	items, err := source.Platform{Client: f.Client, Store: f.store, Notef: f.Log.Sugar().Warnf}.ListSince(ctx, w, since)
	if err == nil {
		err = f.importItems(ctx, ws, items)
	}
	if err != nil {
		return false, err
	}
	after, done := position{Through: since}, true
	for _, it := range slices.Backward(items) {
		if it.Time.After(after.Through) {
			after.Through = it.Time
		}
		if it.Unfinished() {
			done = false
			break
		}
	}
	if done {
		after.Current = w.CurrentID
	}
	if after.Current != before.Current || !after.Through.Equal(before.Through) {
		if _, err := register.Set(ctx, after, rev); !errors.Is(err, ledger.ErrConflict) {
			return done, err
		}
	}
	return done, nil
}

func (f *Follower) importItems(ctx context.Context, ws events.Workspace, items []*source.Item) error {
	loader := &source.Importer{Store: f.store, Workers: 1, Done: func(it *source.Item) {
		if it.Outcome == source.Loaded {
			f.taken.Inc()
			f.Log.Info("took in a version from the platform", zap.Stringer("workspace", ws), zap.String("version", it.ID))
		}
	}}
	if err := loader.MarkPresent(ctx, items); err != nil {
		return err
	}
	err := loader.Load(ctx, items)
	for _, it := range source.Select(items, source.Failed) {
		f.logError(ctx, ws.String()+"@"+it.ID, it.Err)
	}
	return err
}

func (f *Follower) logError(ctx context.Context, subject string, err error) {
	if err != nil && ctx.Err() == nil {
		f.errors.Inc()
		f.Log.Warn("could not follow the platform", zap.String("subject", subject), zap.Error(err))
	}
}

// localStore is a source.Store in this process.
type localStore struct {
	ingester *ingest.Ingester
	schemas  *schemacache.Cache
}

func (s localStore) Known(ctx context.Context, ws events.Workspace, see func(api.Known) bool) error {
	for known, err := range s.ingester.Known(ctx, ws, "") {
		if err != nil || !see(known) {
			return err
		}
	}
	return nil
}

func (s localStore) AddHistory(ctx context.Context, p api.PastVersion, held *spool.Spool) (api.Outcome, error) {
	content, err := held.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	state, err := s.ingester.Read(content)
	if err != nil {
		return "", err
	}
	defer state.Close()
	result, err := s.ingester.History(ctx, p, ledger.Recent, state)
	return result.Outcome, err
}

func (s localStore) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	return s.schemas.Import(ctx, dump, opts)
}
