//go:build e2e

package chaos_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/chaos"
	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

var (
	versions   = flag.Int("versions", 200, "versions to write with each seed")
	workspaces = flag.Int("workspaces", 10, "workspaces to spread them over")
	seeds      = flag.String("seeds", "", "seeds, such as 1,2,3; without any, a short run leaves out the slower faults")
)

const (
	// stuckTimeout is how long a count may stay the same before the run counts as stuck.
	stuckTimeout = 3 * time.Minute
	// readInterval is the pause between a replica's reads of one scratch workspace, or of any published one.
	readInterval      = 200 * time.Millisecond
	scratchWorkspaces = 3
)

// TestChaos breaks a cluster under load, and checks what its clients and the platform saw. A seed
// fixes the faults and their order, but not which requests each one interrupts.
func TestChaos(t *testing.T) {
	if *seeds == "" {
		start(t, 0).runFaults([]fault{cutLeader, killStages, revertNode})
		return
	}
	for text := range strings.SplitSeq(*seeds, ",") {
		seed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if err != nil {
			t.Fatalf("-seeds must be numbers with commas between them: %v", err)
		}
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := start(t, seed)
			plan := []fault{cutLeader, pauseNode, killNode, revertNode, pausePublishers, killStages, killStages}
			r.random.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
			r.runFaults(plan)
		})
	}
}

// run is one seed's cluster and clients.
type run struct {
	*stack.Stack
	*load
	t                            *testing.T
	random                       *rand.Rand
	cluster                      *cluster
	ingests, renders, publishers []*stack.Process

	// ctx ends when a client gets an answer that it never should.
	ctx context.Context
	// due is how many versions are to be written during the current fault.
	due    int
	tasks  sync.WaitGroup
	killed []*stack.Process
}

func start(t *testing.T, seed uint64) *run {
	bucket := s3test.Start(t)
	r := &run{t: t, random: rand.New(rand.NewPCG(seed, 0)), cluster: startCluster(t)}
	r.Stack = stack.New(t, stack.Options{
		Encrypted: seed%4 < 2,
		Platform:  platformtest.Options{PendingIsCurrent: seed%2 == 1, FinalizeAfter: time.Duration(seed%3) * 10 * time.Millisecond},
		Env: []string{
			"STATEMILL_NATS_URL=" + r.cluster.urls(), "STATEMILL_NATS_REPLICAS=3", "STATEMILL_BLOB_URL=" + bucket.URL(bucket.Bucket(t)),
			"STATEMILL_PUBLISH=acme", "STATEMILL_MIN_FIDELITY=exact", "STATEMILL_LEASE=" + lease.String(),
		},
	})
	r.load = &load{http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}, js: r.cluster.js, permits: make(chan struct{}, *versions)}
	t.Cleanup(r.http.CloseIdleConnections)
	t.Cleanup(r.keepLogs)
	for range 2 {
		ingest := r.Start("ingest")
		r.ingests, r.replicas = append(r.ingests, ingest), append(r.replicas, ingest.Address)
		r.renders, r.publishers = append(r.renders, r.Start("render")), append(r.publishers, r.Start("publish"))
	}
	r.Ingest = r.ingests[0]
	for i := range *workspaces {
		name := fmt.Sprintf("acme/ws-%02d", i)
		r.Platform.CreateWorkspace(name)
		r.published = append(r.published, &chaos.Workspace{Name: name})
	}
	for i := range scratchWorkspaces {
		r.scratch = append(r.scratch, &chaos.Workspace{Name: fmt.Sprintf("scratch/ws-%02d", i)})
	}
	r.history.Workspaces = slices.Concat(r.scratch, r.published)
	r.injectPlatformFaults()
	return r
}

func (r *run) stages() []*stack.Process { return slices.Concat(r.ingests, r.renders, r.publishers) }

// runFaults spreads the versions over the faults, so that every fault meets some however fast the machine is.
func (r *run) runFaults(plan []fault) {
	ctx, abort := context.WithCancel(r.t.Context())
	r.ctx = ctx
	finished := false
	defer func() {
		abort()
		r.tasks.Wait()
		if finished {
			r.checkHistory()
		} else {
			r.report(r.history.CheckRequests())
		}
	}()
	background := func(task func() error) {
		r.tasks.Go(func() {
			if err := task(); err != nil && !errors.Is(err, errUnanswered) && !errors.Is(err, context.Canceled) {
				r.t.Error(err)
				abort()
			}
		})
	}
	background(func() error { return r.write(ctx) })
	stopChurn := make(chan struct{})
	var churnsEnded atomic.Int64
	background(func() error {
		defer churnsEnded.Add(1)
		return r.churn(ctx, stopChurn)
	})
	for replica := range r.replicas {
		for _, ws := range r.history.Workspaces {
			interval := readInterval
			if !slices.Contains(r.scratch, ws) {
				interval *= time.Duration(*workspaces)
			}
			background(func() error { return r.read(ctx, replica, ws, interval) })
		}
	}

	for i, f := range plan {
		goal := *versions * (i + 1) / len(plan)
		r.due = goal - int(r.acknowledged.Load())
		r.t.Logf("%s %s", time.Now().UTC().Format(time.TimeOnly), f.name)
		f.inject(r)
		r.repair()
		r.await("the writers are done", goal, func() int { return int(r.acknowledged.Load()) })
		r.await("the publishers keep up", goal-*versions/len(plan), r.countPublished)
	}
	close(r.permits)
	close(stopChurn)
	r.await("the deletions and history writes are done", 1, func() int { return int(churnsEnded.Load()) })
	r.await("everything is published", *versions, r.countPublished)
	r.await("the queues are empty", 0, func() int { return -r.queued() })
	finished = true
}

// releaseVersions lets the writers write the current fault's versions, evenly over a time.
func (r *run) releaseVersions(over time.Duration) {
	n, start := r.due, time.Now()
	r.tasks.Go(func() {
		for i := 0; i < n && wait(r.ctx, time.Until(start.Add(over*time.Duration(i)/time.Duration(n)))); i++ {
			r.permits <- struct{}{}
		}
	})
}

// sleep waits for a time, and fails the test if a client aborts the run meanwhile.
func (r *run) sleep(d time.Duration) {
	r.t.Helper()
	if !wait(r.ctx, d) {
		r.t.Fatal("a client ended the run")
	}
}

// kill records the process, so that repair can tell it from one that crashed.
func (r *run) kill(p *stack.Process) {
	p.Kill()
	r.killed = append(r.killed, p)
}

// repair restarts what was killed, as Kubernetes would.
func (r *run) repair() {
	r.cluster.awaitHealthy()
	for _, p := range r.killed {
		p.Restart()
	}
	r.killed = nil
	if slices.ContainsFunc(r.stages(), func(p *stack.Process) bool { return !p.Running() }) {
		r.t.Fatal("a stage ended by itself")
	}
}

// await waits for a count to reach a goal, for as long as it keeps rising.
func (r *run) await(what string, goal int, count func() int) {
	r.t.Helper()
	for best, moved := count(), time.Now(); best < goal; r.sleep(200 * time.Millisecond) {
		if n := count(); n > best {
			best, moved = n, time.Now()
		}
		if time.Since(moved) > stuckTimeout {
			r.t.Fatalf("stuck at %d of %d, waiting until %s:\n%s", best, goal, what, r.Try("status").Out)
		}
	}
}

// countPublished counts the serials that the platform has.
func (r *run) countPublished() (n int) {
	for _, ws := range r.published {
		n += len(slices.CompactFunc(r.Platform.Versions(ws.Name), func(a, b platformtest.Version) bool { return a.Serial == b.Serial }))
	}
	return n
}

func (r *run) queued() (n int) {
	status, err := r.Client().Status(r.ctx)
	stack.Must(r.t, err)
	for _, q := range status.Queues {
		n += int(q.Jobs)
	}
	return n
}

// checkHistory completes the history, and checks it.
func (r *run) checkHistory() {
	ctx, cancel := context.WithTimeout(r.t.Context(), stuckTimeout)
	defer cancel()
	var writes, published, past, kept, deletions int
	outcomes := map[chaos.Outcome]int{}
	for _, ws := range r.history.Workspaces {
		if err := r.readFinal(ctx, ws); err != nil {
			r.t.Error(err)
		}
		if slices.Contains(r.published, ws) {
			ws.Published, ws.PlatformLock = r.Platform.Versions(ws.Name), r.Platform.Lock(ws.Name)
		}
		for _, request := range ws.Requests {
			outcomes[request.Outcome]++
		}
		writes, published, deletions = writes+len(ws.Writes), published+len(ws.Published), deletions+len(ws.Deletions)
		past, kept = past+len(ws.PastWrites), kept+len(ws.Past)
	}
	r.t.Logf("%d versions acknowledged, %d published, %d deletions, %d history writes, %d history versions left, requests %v",
		writes, published, deletions, past, kept, outcomes)
	r.report(r.history.Check())
	if failed := r.CLI("failed", "--json"); failed != "" {
		r.t.Errorf("jobs were given up:\n%s", failed)
	}
}

func (r *run) report(violations []chaos.Violation) {
	for _, v := range violations[:min(len(violations), 30)] {
		r.t.Error(v)
	}
}

// keepLogs leaves a failed run's whole logs for `go test -artifacts`.
func (r *run) keepLogs() {
	if !r.t.Failed() {
		return
	}
	all := map[string][]*stack.Process{"ingest": r.ingests, "render": r.renders, "publish": r.publishers}
	for _, n := range r.cluster.nodes {
		all["nats"] = append(all["nats"], n.Process)
	}
	for name, processes := range all {
		for i, p := range processes {
			stack.Must(r.t, os.WriteFile(filepath.Join(r.t.ArtifactDir(), fmt.Sprintf("%s-%d.log", name, i)), []byte(p.Log()), 0o600))
		}
	}
}
