package jsonstate

import (
	"context"
	"runtime"

	"github.com/statemill/statemill/pkg/internal/secrets"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/internal/value"
)

// Testing and writing instances is over half of a render, and no instance depends on another. So a
// large state's instances are split into batches, which a few goroutines share.
const (
	// batchSize is in bytes of state. It keeps a batch's output in the processor's cache.
	batchSize = 128 << 10
	// Below this many batches for each goroutine, starting one costs more than it saves.
	batchesPerWorker = 4
	maxWorkers       = 4
)

// fork returns the job with buffers of its own, for use by another goroutine.
func (j *job) fork() *job {
	forked := *j
	forked.tree, forked.search = value.Tree{}, secrets.Searcher{}
	return &forked
}

// batches splits the instances, in order, and chooses how many goroutines should share them.
func (j *job) batches() (batches [][]*statefile.Instance, workers int) {
	all, start, size := j.state.Instances, 0, 0
	for n, i := range all {
		size += i.Size + j.growth[n]
		if size >= batchSize || n == len(all)-1 {
			batches, start, size = append(batches, all[start:n+1]), n+1, 0
		}
	}
	return batches, max(1, min(len(batches)/batchesPerWorker, runtime.GOMAXPROCS(0), maxWorkers))
}

// forEachInstance calls visit for every instance, with a job that belongs to the goroutine.
// It stops early if ctx ends.
func (j *job) forEachInstance(ctx context.Context, visit func(*job, *statefile.Instance)) error {
	batches, workers := j.batches()
	visitBatches := func(own *job, first int) {
		for n := first; n < len(batches) && ctx.Err() == nil; n += workers {
			for _, i := range batches[n] {
				visit(own, i)
			}
		}
	}
	var others panicGroup
	for first := 1; first < workers; first++ {
		own := j.fork()
		others.Go(func() { visitBatches(own, first) })
	}
	visitBatches(j, 0)
	others.Wait()
	return ctx.Err()
}

// instanceQueue holds instances that other goroutines have written, until the document reaches them.
type instanceQueue struct {
	// Each goroutine has its own channel, and the batches are taken from them in turn.
	ready []chan [][]byte
	taken int
	left  [][]byte
}

// startInstanceWriters returns nil if the state is too small for more than one goroutine.
// stop must be called in either case.
func (j *job) startInstanceWriters(redaction *redaction) (q *instanceQueue, stop func()) {
	batches, workers := j.batches()
	if workers == 1 {
		return nil, func() {}
	}
	q = &instanceQueue{ready: make([]chan [][]byte, workers)}
	done := make(chan struct{})
	var running panicGroup
	for first := range q.ready {
		q.ready[first] = make(chan [][]byte, 1)
		d := &document{job: j.fork(), redaction: redaction}
		running.Go(func() {
			defer close(q.ready[first])
			// One buffer is being read, one waits in the channel, and one is being filled.
			var buffers [3][]byte
			for n := first; n < len(batches); n += workers {
				buffer := &buffers[n/workers%len(buffers)]
				d.out = (*buffer)[:0]
				texts := make([][]byte, len(batches[n]))
				for at, i := range batches[n] {
					start := len(d.out)
					d.instance(i)
					texts[at] = d.out[start:]
				}
				*buffer = d.out
				select {
				case q.ready[first] <- texts:
				case <-done:
					return
				}
			}
		})
	}
	return q, func() {
		close(done)
		running.Wait()
	}
}

// next returns the next instance's JSON, which is valid until the following call.
func (q *instanceQueue) next() (text []byte) {
	if len(q.left) == 0 {
		// If the batch's goroutine has panicked, the channel is closed, and stop repeats that panic.
		q.left = <-q.ready[q.taken%len(q.ready)]
		q.taken++
	}
	text, q.left = q.left[0], q.left[1:]
	return text
}
