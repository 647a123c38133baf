package server

import (
	"encoding/json"
	"iter"
	"net/http"
	"sync"
	"time"
)

const (
	flushInterval = 100 * time.Millisecond
	// A proxy ends a reply that is silent for long, so a search that finds nothing sends empty lines.
	maxSilence = 10 * time.Second
)

// replyLines answers with one JSON object on each line, soon after each is known. An error after
// the first line breaks the connection.
func replyLines[T any](x *call, items iter.Seq2[T, error]) error {
	var (
		mu        sync.Mutex
		unflushed bool
		flusher   sync.WaitGroup
	)
	out := linesWriter{x}
	done := make(chan struct{})
	defer flusher.Wait()
	defer close(done)
	flusher.Go(func() {
		for tick, sent, last := time.Tick(flushInterval), time.Now(), false; !last; {
			select {
			case <-done:
				last = true
			case <-tick:
			}
			mu.Lock()
			if !last && !unflushed && time.Since(sent) > maxSilence {
				_, err := out.Write([]byte("\n"))
				unflushed = err == nil
			}
			if unflushed {
				// If the client has gone, the request's context says so.
				_ = x.control.Flush()
				_ = x.control.SetWriteDeadline(time.Time{}) // The next write may be long in coming.
				unflushed, sent = false, time.Now()
			}
			mu.Unlock()
		}
	})

	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for item, err := range items {
		if err != nil {
			return err
		}
		mu.Lock()
		err, unflushed = encoder.Encode(item), true
		mu.Unlock()
		if err != nil {
			return err
		}
	}
	mu.Lock()
	defer mu.Unlock()
	out.start()
	return nil
}

// linesWriter leaves the header alone until it must, so that an early error is an ordinary reply.
type linesWriter struct{ x *call }

func (w linesWriter) start() {
	if w.x.code == 0 {
		w.x.Header().Set("Content-Type", "application/x-ndjson")
		w.x.WriteHeader(http.StatusOK)
	}
}

func (w linesWriter) Write(p []byte) (int, error) {
	w.start()
	return w.x.Write(p)
}
