// Package iowatch observes transfers: it cancels one that stalls, and records a reader's errors.
package iowatch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrorRecorder remembers its reader's last error other than io.EOF. A caller can then tell a
// failure to read from a decoder's complaint about what was read.
type ErrorRecorder struct {
	io.Reader
	Err error
	// OnError, if set, is called before such an error is returned.
	OnError func()
}

func (r *ErrorRecorder) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.Err = err
		if r.OnError != nil {
			r.OnError()
		}
	}
	return n, err
}

// Watchdog cancels a request that makes no progress. A fixed timeout would not suit both a small
// request and one of 500 MB.
type Watchdog struct {
	limit  time.Duration
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

// Start returns a context that ends once peer has been silent for limit.
func Start(ctx context.Context, peer string, limit time.Duration) (context.Context, *Watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(limit, func() { cancel(fmt.Errorf("%s was silent for %s", peer, limit)) })
	return ctx, &Watchdog{limit, timer, cancel}
}

// Stop releases the watchdog and ends its context.
func (w *Watchdog) Stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// Upload wraps a request's body, so that each read of it counts as progress.
func (w *Watchdog) Upload(body io.ReadCloser) io.ReadCloser { return upload{body, w} }

type upload struct {
	io.ReadCloser
	watchdog *Watchdog
}

func (u upload) Read(p []byte) (int, error) {
	defer u.watchdog.timer.Reset(u.watchdog.limit)
	return u.ReadCloser.Read(p)
}

// Download wraps a response's body. Only the time inside a read counts, because the time between
// reads is the caller's. Closing the body stops the watchdog.
func (w *Watchdog) Download(body io.ReadCloser) io.ReadCloser {
	w.timer.Stop()
	return download{body, w}
}

type download struct {
	body     io.ReadCloser
	watchdog *Watchdog
}

func (d download) Read(p []byte) (int, error) {
	d.watchdog.timer.Reset(d.watchdog.limit)
	defer d.watchdog.timer.Stop()
	return d.body.Read(p)
}

func (d download) Close() error {
	defer d.watchdog.Stop()
	return d.body.Close()
}
