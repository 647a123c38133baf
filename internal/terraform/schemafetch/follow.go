package schemafetch

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"reflect"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/loop"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/terraform/schemafetch/provider"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	pollInterval = time.Second
	// relistInterval is how often a follower looks at the wants unasked, and how long it relies on a provider's list of releases.
	relistInterval = 5 * time.Minute
	// refreshInterval is how often it fetches each provider's newest release, which may mark more secrets.
	refreshInterval = 24 * time.Hour
	// maxReported limits each list in a report.
	maxReported = 500
)

// follower fetches what a server wants, for as long as it runs.
type follower struct {
	*Fetcher
	server Server
	log    *zap.Logger

	// seen is the value of Wanted at the start of the last round, and next is when another is due anyway.
	seen           uint64
	next, relisted time.Time
	backoffs       backoffs
	// tried has, by position, the wants that need not be looked at again for now.
	tried map[string]attempt

	mu      sync.Mutex
	report  api.FetchReport
	changed loop.Signal
}

// Follow fetches the schemas that a server's versions want and its pins name, one at a time, until ctx ends.
func (f Fetcher) Follow(ctx context.Context, server Server, log *zap.Logger) error {
	w := newFollower(&f, server, log)
	loop.UntilDone(ctx, log.Warn, "cannot ask the server which schemas it wants", w.resume)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	reporting.Go(func() {
		_ = loop.Loop{Every: api.FetchReportInterval, Wake: w.changed, Log: log, Failure: "cannot tell the server what is being fetched"}.Run(ctx, w.sendReport)
	})
	return loop.Loop{Pause: pollInterval, Log: log, Failure: "cannot fetch schemas"}.Run(ctx, w.turn)
}

func newFollower(f *Fetcher, server Server, log *zap.Logger) *follower {
	w := &follower{Fetcher: f, server: server, log: log, backoffs: backoffs{}, changed: loop.NewSignal()}
	// A search stops after each download, so that a newer version's want does not wait for a long one.
	f.Store, f.maxDownloads = patientStore{server}, 1
	if err := provider.CheckConfinement(); errors.Is(err, provider.ErrNoConfinement) {
		f.noConfinement = err
	}
	f.Warn = func(err error) { log.Warn("fetching a schema", zap.Error(err)) }
	f.Done = func(e schemacache.Entry) {
		log.Info("fetched a schema", zap.String("provider", e.Provider), zap.String("version", e.Version), zap.String("source", e.Source))
	}
	f.starting = func(r Release) { w.update(func(report *api.FetchReport) { report.Fetching = api.Release(r) }) }
	return w
}

// patientStore waits for a server that is restarting, since giving up would cost another download.
type patientStore struct{ Server }

func (s patientStore) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	mayPass := func(err error) bool {
		return api.StatusOf(err)/100 != 4 && !errors.Is(err, schemacache.ErrInvalid) && !errors.Is(err, schemacache.ErrConflict)
	}
	return retry.Do(ctx, retry.Policy{First: time.Second, Max: 30 * time.Second, Tries: 10}, mayPass, func() ([]schemacache.Entry, error) {
		return s.Server.ImportSchemas(ctx, dump, opts)
	})
}

// resume removes what a killed follower left on disk, and takes over what the last one learned.
func (w *follower) resume(ctx context.Context) error {
	state, err := w.server.Fetcher(ctx)
	if err == nil {
		err = errors.Join(os.RemoveAll(w.TempDir), w.ListCached(ctx))
	}
	if err != nil {
		return err
	}
	w.report = api.FetchReport{Refreshed: state.Report.Refreshed, Unreadable: state.Report.Unreadable}
	for _, r := range w.report.Unreadable {
		w.unusable[Release(r)] = wrap(Release(r), provider.ErrProtocol)
	}
	return nil
}

// update changes the report. Only the follower's own goroutine does, so that may read it with no lock.
func (w *follower) update(change func(*api.FetchReport)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.report
	if change(&w.report); !reflect.DeepEqual(before, w.report) {
		w.changed.Send()
	}
}

func (w *follower) sendReport(ctx context.Context) error {
	w.mu.Lock()
	report := w.report
	w.mu.Unlock()
	return w.server.ReportFetching(ctx, report)
}

// turn costs one small request, unless a round is due.
func (w *follower) turn(ctx context.Context) error {
	state, err := w.server.Fetcher(ctx)
	if err != nil || state.Wanted == w.seen && time.Now().Before(w.next) {
		return err
	}
	if time.Since(w.relisted) >= relistInterval {
		w.relisted = time.Now()
		clear(w.published)
	}
	w.seen, w.next, w.cached = state.Wanted, w.relisted.Add(relistInterval), nil
	r := round{follower: w, problems: map[Release]api.FetchProblem{}, later: map[string]bool{}}
	if err = r.run(ctx, state.Pinned); err != nil || r.unfinished {
		w.next = time.Time{}
	}
	w.update(func(report *api.FetchReport) {
		report.Fetching, report.Unreadable = api.Release{}, w.unreadable()
		if err != nil || r.unfinished {
			// What this round did not reach has the problems that it had.
			for _, p := range report.Problems {
				if _, reached := r.problems[Release(p.Release)]; !reached {
					r.problems[Release(p.Release)] = p
				}
			}
		} else {
			report.Done = state.Wanted
		}
		report.Problems = nil
		for _, release := range slices.SortedFunc(maps.Keys(r.problems), compareReleases) {
			if p := r.problems[release]; p.State != "" && len(report.Problems) < maxReported {
				report.Problems = append(report.Problems, p)
			}
		}
	})
	return err
}

func (w *follower) unreadable() (releases []api.Release) {
	for _, r := range slices.SortedFunc(maps.Keys(w.unusable), compareReleases) {
		if errors.Is(w.unusable[r], provider.ErrProtocol) && len(releases) < maxReported {
			releases = append(releases, api.Release(r))
		}
	}
	return releases
}

func compareReleases(a, b Release) int { return strings.Compare(a.String(), b.String()) }
