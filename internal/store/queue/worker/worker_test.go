package worker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/queue/worker"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*ledgertest.Env
	t *testing.T
}

// withJobs returns an environment with jobs in the Bulk queue.
func withJobs(t *testing.T, n int) fixture {
	t.Helper()
	f := fixture{ledgertest.New(t), t}
	for range n {
		if err := f.Ledger.Queues.Enqueue(t.Context(), queue.Bulk, record.Version{Workspace: events.Workspace{Org: "acme", Name: "prod"}}); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func (f fixture) start(config worker.Config, q worker.Queue) (stop func()) {
	config.Backoff, q.Name = time.Microsecond, queue.Bulk
	pool := worker.NewPool(f.Ledger.Queues, config, zap.NewNop(), prometheus.NewRegistry())
	return ledgertest.Start(f.t, func(ctx context.Context) error { return pool.Run(ctx, q) })
}

func (f fixture) awaitBacklog(jobs uint64) {
	f.t.Helper()
	ledgertest.Eventually(f.t, fmt.Sprintf("%d jobs are queued", jobs), func() bool {
		backlog, err := f.Ledger.Queues.Backlog(f.t.Context(), queue.Bulk)
		return err == nil && backlog.Jobs == jobs
	})
}

var longTimeouts = worker.Config{Lease: 30 * time.Second, Drain: time.Minute}

func TestAFailureIsRecordedBeforeItsJobIsAcknowledged(t *testing.T) {
	t.Parallel()
	for reason, handle := range map[string]func() error{
		"permanent":               func() error { return worker.GiveUp("permanent", errors.New("no")) },
		record.ReasonKeepsFailing: func() error { return errors.New("no") },
		"bug":                     func() error { panic("a secret") },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			f := withJobs(t, 1)
			var tries atomic.Int32
			var kept atomic.Pointer[worker.Failure]
			f.start(longTimeouts, worker.Queue{
				Handle: func(context.Context, worker.Job) error { return handle() },
				RecordFailure: func(_ context.Context, _ worker.Job, failure *worker.Failure) error {
					if tries.Add(1) < 3 {
						return errors.New("the store is down")
					}
					kept.Store(failure)
					return nil
				},
			})
			f.awaitBacklog(0)
			if failure := kept.Load(); failure == nil || failure.Reason != reason || strings.Contains(failure.Error(), "secret") {
				t.Errorf("kept %v", failure)
			}
		})
	}
}

func TestWithoutRecordFailureAJobIsNeverGivenUp(t *testing.T) {
	t.Parallel()
	f := withJobs(t, 1)
	var calls atomic.Int32
	f.start(longTimeouts, worker.Queue{Handle: func(context.Context, worker.Job) error {
		if calls.Add(1) < 30 {
			return worker.GiveUp("permanent", errors.New("no"))
		}
		return nil
	}})
	f.awaitBacklog(0)
	if calls.Load() != 30 {
		t.Errorf("the job ended after %d calls", calls.Load())
	}
}

func TestAWaitingJobFreesItsWorker(t *testing.T) {
	t.Parallel()
	f := withJobs(t, 5)
	var done atomic.Int32
	f.start(longTimeouts, worker.Queue{Concurrency: 1, Handle: func(_ context.Context, job worker.Job) error {
		if job.Seq == 1 {
			return worker.Wait(time.Hour)
		}
		done.Add(1)
		return nil
	}})
	f.awaitBacklog(1)
	if done.Load() != 4 {
		t.Errorf("%d jobs were done", done.Load())
	}
}

func TestShutdownFinishesARunningJobAndStartsNoOther(t *testing.T) {
	t.Parallel()
	f := withJobs(t, 2)
	ctx, shutdown := context.WithCancel(t.Context())
	defer shutdown()
	pool := worker.NewPool(f.Ledger.Queues, longTimeouts, zap.NewNop(), prometheus.NewRegistry())
	var started atomic.Int32
	err := pool.Run(ctx, worker.Queue{Name: queue.Bulk, Handle: func(work context.Context, _ worker.Job) error {
		started.Add(1)
		shutdown()
		return work.Err()
	}})
	if err != nil {
		t.Fatal(err)
	}
	if started.Load() != 1 {
		t.Errorf("%d jobs were started", started.Load())
	}
	f.awaitBacklog(1)
}

func TestAJobThatOutlastsTheDrainGoesToAnotherWorker(t *testing.T) {
	t.Parallel()
	f := withJobs(t, 1)
	started := make(chan struct{})
	stop := f.start(worker.Config{Lease: 30 * time.Second}, worker.Queue{Handle: func(ctx context.Context, _ worker.Job) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	}})
	<-started
	stop()
	var deliveries atomic.Uint64
	f.start(longTimeouts, worker.Queue{Handle: func(_ context.Context, job worker.Job) error {
		deliveries.Store(job.Deliveries)
		return nil
	}})
	f.awaitBacklog(0)
	if deliveries.Load() != 2 {
		t.Errorf("the job was delivered %d times", deliveries.Load())
	}
}

func TestASlowJobRenewsItsLease(t *testing.T) {
	t.Parallel()
	f := withJobs(t, 1)
	acks, err := f.Conn.SubscribeSync("$JS.ACK.>")
	if err != nil {
		t.Fatal(err)
	}
	renewal := make(chan string, 1)
	f.start(worker.Config{Lease: 3 * time.Second, Drain: time.Minute}, worker.Queue{Handle: func(ctx context.Context, _ worker.Job) error {
		msg, err := acks.NextMsgWithContext(ctx)
		if err == nil {
			renewal <- string(msg.Data)
		}
		return err
	}})
	if got := <-renewal; got != "+WPI" {
		t.Errorf("the running job sent %q, want work in progress", got)
	}
}
