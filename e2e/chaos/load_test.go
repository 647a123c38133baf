//go:build e2e

package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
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

const (
	readInterval = 100 * time.Millisecond
	// maxReads bounds the reads that wait on one replica.
	maxReads = 200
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

func statePath(ws *chaos.Workspace) string { return "/v1/workspaces/" + ws.Name + "/state" }

// write runs the writers until the permits run out. Of every five workspaces, one gets events over
// HTTP, one gets them through NATS, and three have two Terraforms racing for the lock.
func (l *load) write(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	repeat := func(ws *chaos.Workspace, step func(n uint64) error) {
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
				if err := step(n); err != nil {
					return fmt.Errorf("%s: %w", ws.Name, err)
				}
				l.acknowledged.Add(1)
			}
		})
	}
	for i, ws := range l.history.Workspaces {
		if c := l.client(i); i%5 >= 3 {
			repeat(ws, func(serial uint64) error { return l.persist(ctx, c, ws, serial, i%5 == 4) })
			continue
		}
		for replica := range l.replicas {
			c := l.client(replica)
			repeat(ws, func(uint64) error { return l.apply(ctx, c, ws) })
		}
	}
	return group.Wait()
}

func (l *load) newWrite(ws *chaos.Workspace, serial uint64) chaos.Write {
	mark := fmt.Sprint("mark-", l.marks.Add(1))
	return chaos.Write{Span: since(time.Now()), Serial: serial, Marker: mark, Raw: state(ws.Name, serial, mark)}
}

func (l *load) acknowledge(ws *chaos.Workspace, w chaos.Write) {
	w.End = time.Now()
	l.record(func() { ws.Writes = append(ws.Writes, w) })
}

// apply does what Terraform does: lock, read, write the next serial, unlock.
func (l *load) apply(ctx context.Context, c *client, ws *chaos.Workspace) error {
	id := fmt.Sprint("lock-", l.marks.Add(1))
	lock := fmt.Appendf(nil, `{"ID":%q}`, id)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		a := c.call(ctx, "LOCK", statePath(ws), lock)
		if a.status == http.StatusOK {
			break
		}
		if a.status != http.StatusLocked || !wait(ctx, pause) {
			return a.unexpected("LOCK")
		}
	}
	granted := time.Now()
	serial, err := l.observe(ws, granted, c.call(ctx, http.MethodGet, statePath(ws), nil))
	if err != nil {
		return err
	}
	w := l.newWrite(ws, serial+1)
	if a := c.call(ctx, http.MethodPost, statePath(ws)+"?ID="+id, w.Raw); a.status != http.StatusOK {
		return a.unexpected("the holder's POST")
	}
	l.acknowledge(ws, w)
	l.record(func() { ws.LockPeriods = append(ws.LockPeriods, chaos.LockPeriod{Span: since(granted), ID: id}) })
	// If the first attempt unlocked, a later one may find the next holder.
	if a := c.call(ctx, "UNLOCK", statePath(ws), lock); a.status != http.StatusOK && (a.status != http.StatusConflict || !a.repeated) {
		return a.unexpected("the holder's UNLOCK")
	}
	return nil
}

func (l *load) persist(ctx context.Context, c *client, ws *chaos.Workspace, serial uint64, queued bool) error {
	name, err := events.ParseWorkspace(ws.Name)
	if err != nil {
		return err
	}
	w := l.newWrite(ws, serial)
	event := events.Persist{Workspace: name, State: w.Raw}
	body, err := event.Encode()
	if err != nil {
		return err
	}
	w.Queued = queued
	if queued {
		for _, err := l.js.Publish(ctx, event.Subject(), body); err != nil; _, err = l.js.Publish(ctx, event.Subject(), body) {
			if !wait(ctx, retryPause) {
				return err
			}
		}
	} else {
		var written api.Written
		a := c.call(ctx, http.MethodPost, "/v1/events", body)
		if a.status != http.StatusOK || json.Unmarshal(a.body, &written) != nil || written.Outcome == api.KeptAsHistory {
			return a.unexpected("an event")
		}
	}
	l.acknowledge(ws, w)
	return nil
}

// observe records the answer to a GET, and returns its serial.
func (l *load) observe(ws *chaos.Workspace, start time.Time, a answer) (_ uint64, err error) {
	read := chaos.Read{Span: since(start)}
	switch a.status {
	case http.StatusNotFound:
	case http.StatusOK:
		read.Raw = a.body
		read.Serial, err = serialOf(a.body)
	default:
		err = a.unexpected("GET")
	}
	if err == nil {
		l.record(func() { ws.Reads = append(ws.Reads, read) })
	}
	return read.Serial, err
}

// read asks one replica for heads until ctx ends. It does not wait for one answer before it asks
// again, so that a replica on a cut-off node is asked throughout.
func (l *load) read(ctx context.Context, replica int, random *rand.Rand) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxReads)
	for c := l.client(replica); wait(ctx, readInterval); {
		ws := l.history.Workspaces[random.IntN(len(l.history.Workspaces))]
		group.TryGo(func() (err error) {
			start := time.Now()
			if a, definite := c.try(ctx, http.MethodGet, statePath(ws), nil); definite {
				_, err = l.observe(ws, start, a)
			}
			return err
		})
	}
	return group.Wait()
}
