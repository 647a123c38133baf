package render

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/statemill/statemill/internal/store/queue/worker"
	"github.com/statemill/statemill/internal/store/record"
)

const (
	// If this many workers have crashed on a state, the next one renders it with nothing else running,
	// so that a further crash is not counted against other jobs.
	crashesBeforeIsolation = 2
	// If this many have crashed on it, the job is given up.
	maxWorkerCrashes = 5
)

// lane is a memory budget, in bytes of raw state. Live and history versions each have their own, so neither waits for the other.
type lane struct {
	budget *semaphore.Weighted
	size   int64
}

func newLane(size int64) *lane { return &lane{budget: semaphore.NewWeighted(size), size: size} }

// admit waits until the budget allows a state. A state larger than the whole lane runs alone in it.
func (l *lane) admit(ctx context.Context, size int64, deliveries uint64) (release func(), err error) {
	switch crashes := deliveries - 1; {
	case crashes >= maxWorkerCrashes:
		return nil, worker.GiveUp(record.ReasonKillsWorker, fmt.Errorf("%d workers stopped while rendering this state of %d bytes; give render more memory, then retry it", crashes, size))
	case crashes >= crashesBeforeIsolation, size > l.size:
		size = l.size
	}
	if err := l.budget.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return func() { l.budget.Release(size) }, nil
}
