package streams

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/api"
)

// ErrNotWritable means that the ledger answers reads and takes no writes, as after its disk has been full.
var ErrNotWritable = errors.New("the ledger takes no writes")

// writeProbe is one trial write. Its result stands for probeInterval, since anyone may call /readyz.
type writeProbe struct {
	started time.Time
	result  func() error
}

// Ping checks that the ledger answers and takes writes. A ledger that has reached its size limit
// passes, because it still serves the requests that make room.
func (s *Streams) Ping(ctx context.Context) error {
	if err := CheckServer(s.JS.Conn()); err != nil {
		return err
	}
	if _, err := s.JS.Stream(ctx, LedgerStream); err != nil {
		return err
	}
	last := s.lastProbe.Load()
	if last == nil || time.Since(last.started) > probeInterval {
		// Other callers share the result, so this caller's leaving must not fail it.
		write := sync.OnceValue(func() error { return s.checkWritable(context.WithoutCancel(ctx)) })
		s.lastProbe.CompareAndSwap(last, &writeProbe{time.Now(), write})
	}
	return s.lastProbe.Load().result()
}

// checkWritable writes an empty message that expires.
func (s *Streams) checkWritable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	_, err := s.send(ctx, &nats.Msg{Subject: "statemill.fence.probe"}, jetstream.WithMsgTTL(time.Second))
	if err != nil && !isStreamFull(err) {
		return fmt.Errorf("%w: %w", ErrNotWritable, err)
	}
	return nil
}

// isStreamFull reads the description, because some servers give a disk error the same code.
func isStreamFull(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.Description == "maximum bytes exceeded"
}

// Usage measures the streams that refuse writes when they are full.
func (s *Streams) Usage(ctx context.Context) ([]api.Usage, error) {
	var all []api.Usage
	for _, name := range []string{LedgerStream, EventStream, HistoryStream, RegisterStream} {
		stream, err := s.JS.Stream(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("measuring stream %s: %w", name, err)
		}
		info := stream.CachedInfo()
		all = append(all, api.Usage{Stream: name, Bytes: info.State.Bytes, Limit: info.Config.MaxBytes})
	}
	return all, nil
}
