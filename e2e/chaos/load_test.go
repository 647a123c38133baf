//go:build e2e

package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/chaos"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
)

// load is the clients, and their record.
type load struct {
	http     *http.Client
	replicas []string
	js       jetstream.JetStream
	// permits has one item for each version that may be written now. Closing it ends the writers.
	permits      chan struct{}
	acknowledged atomic.Int64
	marks        atomic.Int64

	// published and scratch divide the history's workspaces. A scratch workspace is deleted again and
	// again. It is not published, because the platform would refuse its serials when they start anew.
	published, scratch []*chaos.Workspace

	mu      sync.Mutex
	history chaos.History
}

func (l *load) client(replica int) *client {
	return &client{http: l.http, replicas: l.replicas, current: replica}
}

func (l *load) record(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func since(start time.Time) chaos.Span { return chaos.Span{Start: start, End: time.Now()} }

// write runs the writers until the permits run out. Of every five workspaces, one gets events over
// HTTP, one gets them through NATS, and three have two Terraforms racing for the lock.
func (l *load) write(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	repeat := func(ws *chaos.Workspace, step func(n uint64) (chaos.Write, error)) {
		group.Go(func() error {
			for n := uint64(1); ; n++ {
				select {
				case <-ctx.Done():
					return ctx.Err()
				case _, more := <-l.permits:
					if !more {
						return nil
					}
				}
				w, err := step(n)
				if err != nil {
					return err
				}
				l.record(func() { ws.Writes = append(ws.Writes, w) })
				l.acknowledged.Add(1)
			}
		})
	}
	for i, ws := range l.published {
		if c := l.client(i); i%5 >= 3 {
			repeat(ws, func(serial uint64) (chaos.Write, error) { return l.persist(ctx, c, ws, serial, i%5 == 4) })
			continue
		}
		for replica := range l.replicas {
			c := l.client(replica)
			repeat(ws, func(uint64) (chaos.Write, error) { return l.apply(ctx, c, ws, 0) })
		}
	}
	return group.Wait()
}

func (l *load) newWrite(ws *chaos.Workspace, serial uint64) chaos.Write {
	mark := fmt.Sprint("mark-", l.marks.Add(1))
	return chaos.Write{Span: since(time.Now()), State: chaos.State{Serial: serial, Raw: string(state(ws.Name, serial, mark))}, Marker: mark}
}

// apply does what Terraform does: lock, read, work for a time, write the next serial, unlock.
func (l *load) apply(ctx context.Context, c *client, ws *chaos.Workspace, work time.Duration) (w chaos.Write, err error) {
	id := fmt.Sprint("lock-", l.marks.Add(1))
	if a := l.callUntilFree(ctx, c, ws, lock(ws, id)); !a.is(http.StatusOK) {
		return w, a.unexpected(ws, "LOCK")
	}
	read := l.call(ctx, c, ws, readHead(ws))
	if !read.is(http.StatusOK, http.StatusNotFound) {
		return w, read.unexpected(ws, "the holder's GET")
	}
	wait(ctx, work)
	w = l.newWrite(ws, read.head().Serial+1)
	if a := l.call(ctx, c, ws, writeHead(ws, id, w.State)); !a.is(http.StatusOK) {
		return w, a.unexpected(ws, "the holder's POST")
	}
	w.End = time.Now()
	// If one attempt unlocked, a later one may find the next holder. The model judges that.
	if a := l.call(ctx, c, ws, unlock(ws, id)); !a.is(http.StatusOK) && a.holder() == "" {
		return w, a.unexpected(ws, "the holder's UNLOCK")
	}
	return w, nil
}

// persist sends a persist event over HTTP or, if queued, through NATS.
func (l *load) persist(ctx context.Context, c *client, ws *chaos.Workspace, serial uint64, queued bool) (chaos.Write, error) {
	w := l.newWrite(ws, serial)
	name, err := events.ParseWorkspace(ws.Name)
	if err != nil {
		return w, err
	}
	event := events.Persist{Workspace: name, State: []byte(w.Raw)}
	body, err := event.Encode()
	if err != nil {
		return w, err
	}
	// NATS acknowledges an event before it is committed, so its sender never learns when that was.
	write := chaos.Request{Span: w.Span, Kind: chaos.WriteHead, Outcome: chaos.Unknown, State: w.State}
	if queued {
		l.record(func() { ws.Requests = append(ws.Requests, write) })
		for _, err := l.js.Publish(ctx, event.Subject(), body); err != nil; _, err = l.js.Publish(ctx, event.Subject(), body) {
			if !wait(ctx, retryPause) {
				return w, ctx.Err()
			}
		}
	} else {
		var written api.Written
		a := l.callUntilFree(ctx, c, ws, request{http.MethodPost, "/v1/events", body, write})
		if !a.is(http.StatusOK) || json.Unmarshal(a.body, &written) != nil || written.Outcome == api.KeptAsHistory {
			return w, a.unexpected(ws, "an event")
		}
	}
	w.End = time.Now()
	return w, nil
}
