package inventory

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/statemill/statemill/internal/helpers/loop"

	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/pkg/events"
)

// cause says why a workspace is to be looked at.
type cause int

const (
	// changed is a workspace that was written to. It goes ahead of the others.
	changed cause = iota
	// unknown is one of many that may have changed, as after a start or a new schema.
	unknown
	// routine is one that is believed to be up to date, and does not count as behind.
	routine
)

// outcome is how an update ended.
type outcome int

const (
	upToDate outcome = iota
	// unfinished has more versions to read.
	unfinished
	// damaged is up to date as far as it can be read, and is tried again from time to time.
	damaged
)

const damageRetry = time.Minute

var failureRetry = retry.Policy{First: 100 * time.Millisecond, Max: time.Minute}

// task is a workspace that is queued, being updated, or waiting for another try.
type task struct {
	// since is the time of the first change that the index lacks, or zero. next is that of the first since the update began.
	since, next time.Time
	// queued is set while it is in a queue, and urgent while it is in the first.
	queued, urgent, taken bool
	// partial is set once an update has stored only a part of it.
	partial      bool
	failingSince time.Time
	failure      error
}

// backlog is the workspaces to update. It is only in memory, because every workspace is checked after a start.
type backlog struct {
	mu     sync.Mutex
	tasks  map[events.Workspace]*task
	queues [2][]events.Workspace
	retry  map[events.Workspace]time.Time
	ready  loop.Signal
}

func newBacklog() *backlog {
	return &backlog{tasks: map[events.Workspace]*task{}, retry: map[events.Workspace]time.Time{}, ready: loop.NewSignal()}
}

func (b *backlog) add(ws events.Workspace, why cause) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := cmp.Or(b.tasks[ws], new(task))
	b.tasks[ws] = t
	if now := time.Now(); why != routine {
		t.since, t.next = cmp.Or(t.since, now), cmp.Or(t.next, now)
	}
	b.enqueue(ws, t, why == changed)
}

func (b *backlog) enqueue(ws events.Workspace, t *task, urgent bool) {
	delete(b.retry, ws)
	if t.taken || t.queued && (t.urgent || !urgent) {
		return
	}
	t.queued, t.urgent = true, urgent
	if urgent {
		b.queues[0] = append(b.queues[0], ws)
	} else {
		b.queues[1] = append(b.queues[1], ws)
	}
	b.ready.Send()
}

// queueRetries queues the workspaces whose time has come.
func (b *backlog) queueRetries() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ws, at := range b.retry {
		if time.Now().After(at) {
			b.tasks[ws] = cmp.Or(b.tasks[ws], new(task))
			b.enqueue(ws, b.tasks[ws], !b.tasks[ws].since.IsZero())
		}
	}
}

// take waits for a workspace that no other worker has.
func (b *backlog) take(ctx context.Context) (events.Workspace, error) {
	for ctx.Err() == nil {
		if ws, found := b.pop(); found {
			b.ready.Send()
			return ws, nil
		}
		select {
		case <-b.ready:
		case <-ctx.Done():
		}
	}
	return events.Workspace{}, ctx.Err()
}

func (b *backlog) pop() (ws events.Workspace, found bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for n := range b.queues {
		for len(b.queues[n]) > 0 {
			ws, b.queues[n] = b.queues[n][0], b.queues[n][1:]
			// A workspace that became urgent is in both queues.
			if t := b.tasks[ws]; t != nil && t.queued {
				t.queued, t.taken = false, true
				return ws, true
			}
		}
	}
	return ws, false
}

// begin notes that the update of a workspace that was taken will see every change so far.
func (b *backlog) begin(ws events.Workspace) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tasks[ws].next = time.Time{}
}

// finish ends an update, and reports whether its error is worth logging.
func (b *backlog) finish(ws events.Workspace, result outcome, err error) (report bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t, now := b.tasks[ws], time.Now()
	t.taken = false
	if err != nil {
		t.since, t.failingSince, t.failure = cmp.Or(t.since, now), cmp.Or(t.failingSince, now), err
		b.retry[ws] = now.Add(failureRetry.Pause(t.failingSince))
		if !t.next.IsZero() {
			b.enqueue(ws, t, true)
		}
		return !errors.Is(err, errChanging) || time.Since(t.failingSince) > failureRetry.Max
	}
	t.failingSince, t.failure, t.partial = time.Time{}, nil, result == unfinished
	switch {
	case result == unfinished:
		t.since = cmp.Or(t.since, now)
		b.enqueue(ws, t, !t.next.IsZero())
	case !t.next.IsZero():
		t.since = t.next
		b.enqueue(ws, t, true)
	case result == damaged:
		b.retry[ws] = now.Add(damageRetry)
		fallthrough
	default:
		delete(b.tasks, ws)
	}
	return false
}

// where returns copies of the selected tasks.
func (b *backlog) where(selects func(events.Workspace, *task) bool) map[events.Workspace]task {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := map[events.Workspace]task{}
	for ws, t := range b.tasks {
		if selects(ws, t) {
			found[ws] = *t
		}
	}
	return found
}

// taken returns the tasks of the workspaces that are being updated.
func (b *backlog) taken() map[events.Workspace]task {
	return b.where(func(_ events.Workspace, t *task) bool { return t.taken })
}

// behind returns the tasks of the covered workspaces that the index has not caught up with.
func (b *backlog) behind(covered func(events.Workspace) bool) map[events.Workspace]task {
	return b.where(func(ws events.Workspace, t *task) bool { return !t.since.IsZero() && covered(ws) })
}

// progress is for a workspace that counts as behind. It reports whether an update is to come, and whether one is under way.
func (b *backlog) progress(ws events.Workspace) (waiting, updating bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := cmp.Or(b.tasks[ws], new(task))
	return !t.next.IsZero(), t.taken && !t.since.IsZero()
}
