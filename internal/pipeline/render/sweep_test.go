package render

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/queue/worker"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

const (
	testBatch = 2
	// testLease never runs out during a test.
	testLease = time.Hour
)

type sweepTest struct {
	*ledgertest.Env
	t *testing.T
	// queued counts the jobs that were sent for each version ID.
	queued func() map[string]int
}

func newSweepTest(t *testing.T) sweepTest {
	s := sweepTest{Env: ledgertest.New(t), t: t}
	counts := map[string]int{}
	s.queued = func() map[string]int {
		for _, q := range []queue.Queue{queue.Recent, queue.Bulk} {
			backlog, err := s.Ledger.Queues.Backlog(t.Context(), q)
			ledgertest.Must(t, err)
			consumer, err := s.Ledger.Queues.Consumer(t.Context(), q, testLease, time.Time{})
			ledgertest.Must(t, err)
			for range backlog.Jobs {
				msg, err := consumer.Next()
				ledgertest.Must(t, err)
				v, err := queue.DecodeJob(msg.Data())
				ledgertest.Must(t, err)
				ledgertest.Must(t, msg.DoubleAck(t.Context()))
				counts[v.ID]++
			}
			ledgertest.Eventually(t, "the queue is empty", func() bool {
				backlog, err := s.Ledger.Queues.Backlog(t.Context(), q)
				return err == nil && backlog.Jobs == 0
			})
		}
		return counts
	}
	return s
}

func providerAddress(name string) string { return "registry.terraform.io/acme/" + name }

// cacheOf describes a cache with one revision of each named provider.
func cacheOf(revision string, names ...string) snapshot {
	cache := snapshot{}
	for _, name := range names {
		cache[name] = []schemacache.Revision{{Provider: providerAddress(name), Version: "1.0.0", ID: revision}}
	}
	return cache
}

// store adds the versions v0 to v7, three to a workspace, in the order of both their wants and their
// index. They were rendered with provider "used", and want the named ones.
func (s sweepTest) store(recent bool, wanted ...string) {
	ctx := s.t.Context()
	report := &jsonstate.Report{Providers: []jsonstate.ProviderReport{{
		Provider: providerAddress("used"), Schemas: []jsonstate.SchemaUse{{Provider: providerAddress("used"), Version: "1.0.0"}},
	}}}
	var missing []jsonstate.Missing
	for _, name := range wanted {
		missing = append(missing, jsonstate.Missing{Provider: providerAddress(name), Fidelity: jsonstate.Partial})
	}
	for n := range 8 {
		v := record.Version{
			Workspace: events.Workspace{Org: "acme", Name: fmt.Sprint("w", n/3)}, ID: fmt.Sprint("v", n),
			Time: time.Now().Add(-time.Duration(n) * time.Minute), SHA256: strings.Repeat("0", 64),
		}
		if recent {
			v.Number = uint64(8 - n)
		}
		doc := ledgertest.Spool(s.t, []byte("{}"))
		ledgertest.Must(s.t, s.Catalog.PutVersion(ctx, v))
		ledgertest.Must(s.t, s.Catalog.SetWants(ctx, v, missing, nil))
		ledgertest.Must(s.t, s.Catalog.PutRender(ctx, v, record.Render{Fidelity: jsonstate.Partial, Missing: missing, Size: doc.Size(), SHA256: doc.SHA256()}, report, doc))
	}
}

// currentVersions are the newest of each workspace that store fills.
var currentVersions = []string{"v0", "v3", "v6"}

// recordKey returns the key of a version's record.
func (s sweepTest) recordKey(id string) string {
	for key, err := range s.Blobs.Scan(s.t.Context(), blobstore.Query{Prefix: "workspaces/"}) {
		ledgertest.Must(s.t, err)
		if strings.HasSuffix(key, "/"+id+".json") {
			return key
		}
	}
	s.t.Fatalf("%s has no record", id)
	return ""
}

// stage returns a replica that has just started.
func (s sweepTest) stage() *Stage {
	metrics := prometheus.NewRegistry()
	stage := New(Config{
		Ledger: s.Ledger, Catalog: s.Catalog, Log: zap.NewNop(), Metrics: metrics,
		Workers: worker.NewPool(s.Ledger.Queues, worker.Config{Lease: testLease}, zap.NewNop(), metrics),
	})
	stage.sweepBatch = testBatch
	return stage
}

// sweep takes the steps for recent versions and for all.
func (s sweepTest) sweep(ctx context.Context, cache snapshot) error {
	stage := s.stage()
	if err := stage.sweep(ctx, cache); err != nil {
		return err
	}
	return stage.sweep(ctx, cache)
}

// killAt stops a sweep when it reads a version's record, and lets its lease run out.
func (s sweepTest) killAt(id string, cache snapshot) {
	ctx, kill := context.WithCancel(s.t.Context())
	reached := s.Faults.Inject(blobtest.Fault{Match: "Open " + s.recordKey(id), Stall: make(chan struct{})})
	go func() {
		<-reached
		kill()
	}()
	if s.sweep(ctx, cache) == nil {
		s.t.Fatal("the sweep was not stopped")
	}
	s.Faults.Heal()
	ledgertest.Must(s.t, register.New[sweepProgress](s.Ledger.Registers, sweepRegister).Update(s.t.Context(), func(p *sweepProgress) {
		p.Until = time.Time{}
	}))
}

// sweepKinds prepare the versions, and return the cache that makes a sweep queue all of them.
var sweepKinds = map[string]func(sweepTest) snapshot{
	"recent": func(s sweepTest) snapshot {
		s.store(true, "a")
		return cacheOf("first", "a")
	},
	"history": func(s sweepTest) snapshot {
		s.store(false, "a")
		return cacheOf("first", "a")
	},
	"history that wants two providers": func(s sweepTest) snapshot {
		s.store(false, "a", "b")
		return cacheOf("first", "a", "b")
	},
	"a replaced schema": func(s sweepTest) snapshot {
		s.store(false)
		ledgertest.Must(s.t, s.sweep(s.t.Context(), cacheOf("first", "used")))
		return cacheOf("second", "used")
	},
}

func TestASweepResumesFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	for name, prepare := range sweepKinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSweepTest(t)
			cache := prepare(s)
			s.killAt("v4", cache)
			s.queued()
			ledgertest.Must(t, s.sweep(t.Context(), cache))
			s.queued()
			ledgertest.Must(t, s.sweep(t.Context(), cache))
			got := s.queued()
			if name == "a replaced schema" {
				for _, current := range currentVersions {
					got[current]-- // It was also queued ahead of the rest.
				}
			}
			got["v5"] = min(got["v5"], 1) // It is in the batch that was cut short.
			if want := map[string]int{"v0": 1, "v1": 1, "v2": 1, "v3": 1, "v4": 1, "v5": 1, "v6": 1, "v7": 1}; !maps.Equal(got, want) {
				t.Errorf("the jobs for each version are %v", got)
			}
		})
	}
}

func TestASchemaThatArrivesDuringASweepGetsASweepOfItsOwn(t *testing.T) {
	t.Parallel()
	s := newSweepTest(t)
	s.store(false, "a")
	s.killAt("v4", cacheOf("first", "a"))
	for range 2 {
		s.queued()
		ledgertest.Must(t, s.sweep(t.Context(), cacheOf("second", "a")))
	}
	if got := s.queued(); got["v0"] != 2 {
		t.Errorf("the jobs for each version are %v", got)
	}
}

func TestASweepGoesPastADamagedVersion(t *testing.T) {
	t.Parallel()
	for name, prepare := range sweepKinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSweepTest(t)
			cache := prepare(s)
			ledgertest.Must(t, s.Blobs.Put(t.Context(), s.recordKey("v1"), nil))
			ledgertest.Must(t, s.sweep(t.Context(), cache))
			if got := slices.Sorted(maps.Keys(s.queued())); strings.Join(got, " ") != "v0 v2 v3 v4 v5 v6 v7" {
				t.Errorf("queued %v", got)
			}
		})
	}
}

func TestVersionsOfAReplacedOrDeletedSchemaAreQueuedCurrentOnesFirst(t *testing.T) {
	t.Parallel()
	superseding := cacheOf("later", "used")
	superseding["used"][0].Supersedes = true
	for name, polls := range map[string][2]snapshot{
		"replaced or deleted":                    {cacheOf("first", "used"), superseding},
		"removed by a repair":                    {cacheOf("first", "used"), {}},
		"imported and deleted between two polls": {{}, superseding},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSweepTest(t)
			s.store(false)
			ledgertest.Must(t, s.sweep(t.Context(), polls[0]))
			ledgertest.Must(t, s.stage().sweep(t.Context(), polls[1]))
			recent, err := s.Ledger.Queues.Backlog(t.Context(), queue.Recent)
			ledgertest.Must(t, err)
			if got := slices.Sorted(maps.Keys(s.queued())); !slices.Equal(got, currentVersions) || int(recent.Jobs) != len(got) {
				t.Errorf("the first step queued %v, of which %d as recent", got, recent.Jobs)
			}
			ledgertest.Must(t, s.sweep(t.Context(), polls[1]))
			if got := s.queued(); len(got) != 8 {
				t.Errorf("queued %v", got)
			}
		})
	}
}
