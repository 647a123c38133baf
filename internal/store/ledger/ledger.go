// Package ledger is the ordered record of each workspace's locks and live versions.
package ledger

import (
	"context"
	"sync"

	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/internal/store/streams"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Ledger is safe for many goroutines and many processes.
type Ledger struct {
	// Streams holds the ledger, and also the queues and the registers.
	Streams   *streams.Streams
	Queues    *queue.Queues
	Registers *register.Registers

	catalog *catalog.Catalog
	// historyOnly has a value of that type for each workspace with a long history and no live version.
	historyOnly sync.Map
}

// Open creates or updates the streams, after checking that they belong with the catalog.
func Open(ctx context.Context, conn *nats.Conn, cat *catalog.Catalog, config streams.Config) (*Ledger, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	identity, err := sharedIdentity(ctx, js, cat, config)
	if err != nil {
		return nil, err
	}
	return openStreams(ctx, js, cat, config, identity)
}

func openStreams(ctx context.Context, js jetstream.JetStream, cat *catalog.Catalog, config streams.Config, identity string) (*Ledger, error) {
	s, err := streams.Open(ctx, js, config, identity)
	if err != nil {
		return nil, err
	}
	return &Ledger{Streams: s, Queues: queue.New(s), Registers: register.NewRegisters(s), catalog: cat}, nil
}

// EraseIfDeleted is the catalog's, but saves its request for a version that is still the head. A deletion
// moves the head away before it erases a version, so it will then find whatever was written before this call.
func (l *Ledger) EraseIfDeleted(ctx context.Context, v record.Version) error {
	if v.Live() && l.Streams.Connected() {
		head, err := l.Peek(ctx, v.Workspace)
		isHead := err == nil && head.Version != nil && catalog.Position(*head.Version) == catalog.Position(v) && head.Version.SHA256 == v.SHA256 && !head.Lock.ForMaintenance()
		if isHead && l.Confirm(ctx, head) == nil {
			return nil
		}
	}
	return l.catalog.EraseIfDeleted(ctx, v)
}

// UpdateCursor changes how far a workspace has been published, and wakes its publisher.
func (l *Ledger) UpdateCursor(ctx context.Context, ws events.Workspace, change func(*record.Cursor)) error {
	if err := l.Registers.Cursor(ws).Update(ctx, change); err != nil {
		return err
	}
	return l.Queues.Wake(ctx, ws)
}
