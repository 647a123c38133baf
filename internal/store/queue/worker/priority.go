package worker

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Live versions come in bursts, so bulk work stays limited for this long after one.
	quietAfterLive = 3 * time.Second
	// A bulk job waits at most this long for live work to end, so that a busy server still gets through its history.
	maxYield  = time.Second
	yieldPoll = 5 * time.Millisecond
)

// Priority makes bulk history give way to live versions. Separate queues keep a live job from
// waiting behind a backfill, but not from sharing the processors and the disk with it, and Go has
// no priorities. With no recent live work, bulk jobs are not limited at all.
type Priority struct {
	// bulkSlots bounds the bulk jobs that run during live work, and just after it.
	bulkSlots *semaphore.Weighted
	// onBucket is set if a job spends most of its time waiting for the network, which takes nothing from other jobs.
	onBucket bool
	running  atomic.Int64
	ended    atomic.Pointer[time.Time]
}

func newPriority(onBucket bool) *Priority {
	p := &Priority{onBucket: onBucket, bulkSlots: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2)))}
	p.ended.Store(new(time.Time))
	return p
}

// Live marks a live job as running until done is called.
func (p *Priority) Live() (done func()) {
	p.running.Add(1)
	return func() {
		p.ended.Store(new(time.Now()))
		p.running.Add(-1)
	}
}

// LiveSince reports whether a live job has been running at any moment since a time.
func (p *Priority) LiveSince(t time.Time) bool {
	return p.running.Load() > 0 || p.ended.Load().After(t)
}

// Bulk waits for a bulk job's turn at the disk and the processors, which lasts until done is called. On a bucket, it does not wait.
func (p *Priority) Bulk(ctx context.Context) (done func(), err error) {
	if p.onBucket || p.isQuiet() {
		return func() {}, nil
	}
	if err := p.bulkSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	for start := time.Now(); p.running.Load() > 0 && time.Since(start) < maxYield; {
		time.Sleep(yieldPoll)
	}
	return func() { p.bulkSlots.Release(1) }, nil
}

// BulkCompute takes the place of Bulk on a bucket, for the part of a job that needs only a processor.
func (p *Priority) BulkCompute(ctx context.Context) (done func(), err error) {
	if !p.onBucket || p.isQuiet() {
		return func() {}, nil
	}
	if err := p.bulkSlots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { p.bulkSlots.Release(1) }, nil
}

func (p *Priority) isQuiet() bool { return !p.LiveSince(time.Now().Add(-quietAfterLive)) }
