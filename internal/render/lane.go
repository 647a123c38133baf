package render

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/statemill/statemill/internal/worker"
)

const (
	// A job that has outlived this many workers runs alone, so that if it is the cause, its
	// neighbours are not blamed with it.
	suspectAfter = 2
	// A job that has outlived this many is given up.
	guiltyAfter = 5
)

// lane admits work by size. Live and history versions each have their own, so neither waits for the other.
type lane struct {
	room *semaphore.Weighted
	size int64
}

func newLane(size int64) *lane { return &lane{room: semaphore.NewWeighted(size), size: size} }

// admit waits for room. A state larger than the whole lane runs alone in it.
func (l *lane) admit(ctx context.Context, size int64, deliveries uint64) (leave func(), err error) {
	switch lost := deliveries - 1; {
	case lost >= guiltyAfter:
		return nil, worker.GiveUp("kills_worker", fmt.Errorf("%d workers stopped while rendering this state of %d bytes; give render more memory, then retry it", lost, size))
	case lost >= suspectAfter, size > l.size:
		size = l.size
	}
	if err := l.room.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return func() { l.room.Release(size) }, nil
}
