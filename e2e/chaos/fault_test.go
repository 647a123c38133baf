//go:build e2e

package chaos_test

import (
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const (
	lease = 4 * time.Second
	// pauseTime lets another worker take over, and move on, before the paused one wakes.
	pauseTime = 2*lease + time.Second
	// outageTime outlasts an election, and most of the time for which the old leader goes on answering.
	outageTime = 13 * time.Second
)

// fault breaks something, for a while. The writers write its share of the versions meanwhile.
type fault struct {
	name   string
	inject func(*run)
}

var (
	cutLeader       = fault{"cut off the ledger's leader", (*run).cutLeader}
	pauseNode       = fault{"pause a NATS node", (*run).pauseNode}
	killNode        = fault{"kill a NATS node", (*run).killNode}
	revertNode      = fault{"bring a NATS node back with old data", (*run).revertNode}
	pausePublishers = fault{"pause each publisher in mid-delivery", (*run).pausePublishers}
	killStages      = fault{"kill every stage", (*run).killStages}
)

var publishSteps = []platformtest.Step{
	platformtest.StepLock, platformtest.StepReadCurrent, platformtest.StepCreate, platformtest.StepUploadJSON,
	platformtest.StepUploadRaw, platformtest.StepReadVersion, platformtest.StepUnlock,
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// injectPlatformFaults makes every step lose some replies, and meet some 429s and 502s, for the whole run.
func (r *run) injectPlatformFaults() {
	rare := min(400, *versions/4)
	for _, step := range publishSteps {
		for _, f := range []platformtest.Fault{
			{At: platformtest.After, Drop: true},
			{At: pick(r.random, []platformtest.Moment{platformtest.Before, platformtest.After}), Status: http.StatusBadGateway},
			{Status: http.StatusTooManyRequests, Header: http.Header{"X-RateLimit-Reset": {"0.1"}}},
		} {
			f.Step, f.Every = step, 2+rare/2+r.random.IntN(1+rare)
			r.Platform.Inject(f)
		}
	}
}

// cutLeader leaves one ingest replica on the cut-off node, where reads are stale, and one with the
// majority, where the heads move on.
func (r *run) cutLeader() {
	leader := r.cluster.leader()
	r.splitIngests(leader)
	r.releaseVersions(outageTime + pauseTime/2)
	for _, l := range r.cluster.nodes[leader].links {
		l.cut()
		defer l.restore()
	}
	r.outage(slices.Concat(r.renders, r.publishers))
}

// splitIngests connects one ingest replica to a node, and the other to the next node.
func (r *run) splitIngests(node int) {
	first := r.random.IntN(2)
	for i, ingest := range r.ingests {
		env := ingest.Env
		ingest.Env = append(slices.Clone(env), "STATEMILL_NATS_URL="+r.cluster.nodes[(node+(first+i)%2)%3].url)
		ingest.Restart()
		ingest.Env = env
	}
}

// pickNode favours the ledger's leader.
func (r *run) pickNode() *node {
	return r.cluster.nodes[(r.cluster.leader()+pick(r.random, []int{0, 0, 1, 2}))%3]
}

func (r *run) pauseNode() {
	n := r.pickNode()
	r.releaseVersions(outageTime + pauseTime/2)
	r.sleep(time.Second)
	n.Signal(syscall.SIGSTOP)
	defer n.Signal(syscall.SIGCONT)
	r.outage(r.stages())
}

func (r *run) killNode() {
	n := r.pickNode()
	r.releaseVersions(outageTime)
	r.sleep(time.Second)
	n.Kill()
	r.pause(pick(r.random, r.stages()), pauseTime)
	n.Restart()
}

// revertNode copies a node's data, lets the cluster move on, and then starts the node from the copy,
// as after its volume was restored from a snapshot.
func (r *run) revertNode() {
	n, snapshot := r.pickNode(), filepath.Join(r.t.TempDir(), "snapshot")
	r.releaseVersions(outageTime)
	n.Signal(syscall.SIGSTOP)
	// A thread may finish its last system call after the signal was sent.
	r.sleep(100 * time.Millisecond)
	stack.Must(r.t, os.CopyFS(snapshot, os.DirFS(n.dataDir())))
	n.Signal(syscall.SIGCONT)
	r.sleep(outageTime / 2)
	n.Kill()
	stack.Must(r.t, os.RemoveAll(n.dataDir()))
	stack.Must(r.t, os.Rename(snapshot, n.dataDir()))
	n.Restart()
	r.splitIngests(slices.Index(r.cluster.nodes, n))
}

// outage waits for outageTime, during which one of the processes is paused and one is killed.
func (r *run) outage(processes []*stack.Process) {
	before := time.Duration(r.random.Int64N(int64(outageTime - pauseTime)))
	r.sleep(before)
	r.pause(pick(r.random, processes), pauseTime)
	r.kill(pick(r.random, processes))
	r.sleep(outageTime - pauseTime - before)
}

func (r *run) pause(p *stack.Process, d time.Duration) {
	p.Signal(syscall.SIGSTOP)
	defer p.Signal(syscall.SIGCONT)
	if slices.Contains(r.publishers, p) {
		r.history.Pauses = append(r.history.Pauses, time.Now())
	}
	r.sleep(d)
}

// holdPlatformCall returns while the platform holds back some publisher's request, or its reply.
func (r *run) holdPlatformCall() (release func()) {
	reached, release := r.Platform.Pause(platformtest.Fault{
		Step: pick(r.random, publishSteps), At: pick(r.random, []platformtest.Moment{platformtest.Before, platformtest.After}),
	})
	select {
	case <-reached:
	case <-time.After(lease): // The publishers may have nothing to send.
	}
	return release
}

func (r *run) pausePublishers() {
	r.releaseVersions(2 * pauseTime)
	for _, publisher := range r.publishers {
		// The request is let go once the publisher is stopped.
		time.AfterFunc(100*time.Millisecond, r.holdPlatformCall())
		r.pause(publisher, pauseTime)
	}
}

// killStages ends every stage process once: most with SIGKILL, and some as an upgrade would.
func (r *run) killStages() {
	r.releaseVersions(2 * lease)
	stages := r.stages()
	for _, i := range r.random.Perm(len(stages)) {
		r.sleep(time.Duration(r.random.Int64N(int64(time.Second))))
		switch p := stages[i]; {
		case slices.Contains(r.publishers, p):
			release := r.holdPlatformCall()
			p.Kill()
			release()
		case r.random.IntN(4) == 0:
			p.Stop()
		}
		stages[i].Restart()
	}
}
