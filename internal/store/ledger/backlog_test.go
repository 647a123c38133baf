package ledger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/streams"
)

func TestABacklogCountsAJobUntilItIsDone(t *testing.T) {
	t.Parallel()
	l, ctx := ledgertest.New(t).Ledger, t.Context()
	for _, q := range []queue.Queue{queue.Live, queue.Recent, queue.Bulk} {
		expect := func(when string, jobs uint64) {
			t.Helper()
			if backlog, err := l.Queues.Backlog(ctx, q); err != nil || backlog.Jobs != jobs || backlog.Oldest.IsZero() != (jobs == 0) {
				t.Fatalf("%s, %s: got %+v, %v, want %d jobs", q, when, backlog, err, jobs)
			}
		}
		expect("at first", 0)
		for range 2 {
			head := headOf(t, l, network)
			if q == queue.Live {
				ledgertest.Must(t, l.Append(ctx, head, nextVersion(head)))
				ledgertest.Must(t, l.SetLock(ctx, headOf(t, l, network), nil))
			} else {
				ledgertest.Must(t, l.Queues.Enqueue(ctx, q, nextVersion(head)))
			}
		}
		expect("before any worker", 2)
		consumer, err := l.Queues.Consumer(ctx, q, time.Minute, time.Time{})
		ledgertest.Must(t, err)
		for left := uint64(2); left > 0; left-- {
			msg, err := consumer.Next()
			ledgertest.Must(t, err)
			expect("while a worker has a job", left)
			ledgertest.Must(t, msg.DoubleAck(ctx))
			ledgertest.Eventually(t, "the job is gone", func() bool {
				backlog, err := l.Queues.Backlog(ctx, q)
				return err == nil && backlog.Jobs == left-1
			})
		}
		expect("at the end", 0)
	}
}

func TestAFullStreamRefusesAndDropsNothing(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cat := catalog.New(blobstore.New(blobstore.NewFolder(t.TempDir())))
	conn := ledgertest.Connect(t)
	l, err := ledger.Open(ctx, conn, cat, streams.Config{Replicas: 1, LedgerBytes: 4 << 10, QueueBytes: 4 << 10})
	ledgertest.Must(t, err)
	for q, add := range map[queue.Queue]func(ledger.Head) error{
		queue.Live: func(h ledger.Head) error { return l.Append(ctx, h, nextVersion(h)) },
		queue.Bulk: func(h ledger.Head) error { return l.Queues.Enqueue(ctx, queue.Bulk, nextVersion(h)) },
	} {
		var accepted uint64
		for err = add(headOf(t, l, network)); err == nil && accepted < 100; err = add(headOf(t, l, network)) {
			accepted++
		}
		if err == nil || errors.Is(err, streams.ErrConflict) {
			t.Fatalf("%s: after %d writes, got %v", q, accepted, err)
		}
		if backlog, err := l.Queues.Backlog(ctx, q); err != nil || backlog.Jobs != accepted {
			t.Errorf("%s: accepted %d, and has %+v, %v", q, accepted, backlog, err)
		}
	}

	l, err = ledger.Open(ctx, conn, cat, ledgertest.Config)
	ledgertest.Must(t, err)
	head := headOf(t, l, network)
	if err := l.Append(ctx, head, nextVersion(head)); err != nil {
		t.Errorf("with a higher limit: %v", err)
	}
}
