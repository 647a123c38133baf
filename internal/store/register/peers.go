package register

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/streams"
)

const (
	peerInterval = 500 * time.Millisecond
	peerExpiry   = 3 * time.Second
)

// Peers counts the processes that are doing one kind of work, so that they can divide a rate limit.
// It uses plain NATS messages: nothing is stored, and a lost one only makes the count briefly low.
type Peers struct {
	streams     *streams.Streams
	subject, id string

	mu        sync.Mutex
	announced time.Time
	seen      map[string]time.Time
}

// Peers returns this process's view of those doing the named work.
func (rs *Registers) Peers(work string) *Peers {
	return &Peers{streams: rs.streams, subject: "statemill.peers." + work, id: record.NewID(""), seen: map[string]time.Time{}}
}

// Listen receives the other processes' announcements until ctx ends.
func (p *Peers) Listen(ctx context.Context) error {
	return p.streams.Listen(ctx, p.subject, func(msg *nats.Msg) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.seen[string(msg.Data)] = time.Now()
	})
}

// Active announces that this process is working, and returns how many have been recently, itself
// included. An idle process is not counted, so it takes no share of the rate.
func (p *Peers) Active() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.announced) >= peerInterval && p.streams.JS.Conn().Publish(p.subject, []byte(p.id)) == nil {
		p.announced = now
	}
	p.seen[p.id] = now
	maps.DeleteFunc(p.seen, func(_ string, at time.Time) bool { return now.Sub(at) > peerExpiry })
	return len(p.seen)
}
