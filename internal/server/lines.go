package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/helpers/spool"
)

const (
	flushInterval = 100 * time.Millisecond
	// A proxy ends a reply that is silent for long, so a search that finds nothing sends empty lines.
	maxSilence = 10 * time.Second
	// maxBacklog is the bytes of unsent lines at which a search pauses for its client.
	maxBacklog = 16 << 20
)

// lineQueue holds the lines of a reply until they are sent. Adding one never waits for the client,
// so a request may do it while it holds part of the memory budget.
type lineQueue struct {
	mu sync.Mutex
	// unsent is nil if there are no lines. taken is closed when the sender takes them.
	unsent *spool.Spool
	taken  chan struct{}
	closed bool
}

var errQueueClosed = errors.New("the reply has ended")

func (q *lineQueue) add(item any) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return errQueueClosed
	}
	if q.unsent == nil {
		q.unsent, q.taken = spool.New(), make(chan struct{})
	}
	encoder := json.NewEncoder(q.unsent)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(item)
}

// take returns the unsent lines, or nil.
func (q *lineQueue) take() *spool.Spool {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines := q.unsent
	if lines != nil {
		q.unsent = nil
		close(q.taken)
	}
	return lines
}

// close discards the unsent lines, and refuses any more.
func (q *lineQueue) close() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	if lines := q.take(); lines != nil {
		_ = lines.Close()
	}
}

// backlog is an inspect.Backlog.
func (q *lineQueue) backlog() (cleared <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.unsent == nil || q.unsent.Size() < maxBacklog {
		return nil
	}
	return q.taken
}

// replyLines answers with one JSON object on each line, soon after each is known. An error after
// the first line breaks the connection. The listing pauses while the client is far behind, so it
// must not hold any of the memory budget while it yields.
func replyLines[T any](x *call, items iter.Seq2[T, error]) error {
	q := new(lineQueue)
	return replyLinesThrough(x, q, func(yield func(T, error) bool) {
		for item, err := range items {
			if !yield(item, err) {
				return
			}
			if cleared := q.backlog(); cleared != nil {
				select {
				case <-cleared:
				case <-x.ctx.Done():
				}
			}
		}
	})
}

// replyLinesThrough is replyLines for a listing that holds part of the memory budget. It never pauses the listing.
func replyLinesThrough[T any](x *call, q *lineQueue, items iter.Seq2[T, error]) error {
	listed := make(chan struct{})
	listing := parallel.Start(func() error {
		defer close(listed)
		for item, err := range items {
			if err == nil {
				err = q.add(item)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	// The listing's error comes last, so that the lines before it are still sent.
	err := sendLines(x, q, listed)
	if err = cmp.Or(err, x.ctx.Err(), listing()); err == nil {
		startLines(x)
	}
	return err
}

// sendLines sends what is added to the queue until listed is closed, and then the rest. It closes the queue.
func sendLines(x *call, q *lineQueue, listed <-chan struct{}) error {
	defer q.close()
	tick, sent := time.Tick(flushInterval), time.Now()
	for last := false; !last; {
		select {
		case <-listed:
			last = true
		case <-tick:
		}
		var err error
		switch lines := q.take(); {
		case lines != nil:
			err = sendBatch(x, lines)
		case !last && time.Since(sent) > maxSilence:
			startLines(x)
			_, err = io.WriteString(x, "\n")
		default:
			continue
		}
		if err == nil {
			err = x.control.Flush()
		}
		if err != nil {
			return err
		}
		_ = x.control.SetWriteDeadline(time.Time{}) // The next write may be long in coming.
		sent = time.Now()
	}
	return nil
}

func sendBatch(x *call, lines *spool.Spool) error {
	defer lines.Close()
	if err := lines.Finish(); err != nil {
		return err
	}
	startLines(x)
	_, err := io.Copy(x, lines.Reader())
	return err
}

// startLines sends the header. It is called as late as possible, so that an early error is an ordinary reply.
func startLines(x *call) {
	if x.code == 0 {
		x.Header().Set("Content-Type", "application/x-ndjson")
		x.WriteHeader(http.StatusOK)
	}
}
