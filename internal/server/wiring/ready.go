package wiring

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/pipeline/telemetry"
	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/natsd"
	"github.com/statemill/statemill/internal/store/streams"
)

// readiness returns the check behind /readyz for a process whose stages have started.
func (s *services) readiness(running context.Context, embedded *natsd.Server, blobs *watchedBackend) func(context.Context) *telemetry.NotReady {
	var recheck atomic.Pointer[time.Time]
	return func(ctx context.Context) *telemetry.NotReady {
		if running.Err() != nil {
			return &telemetry.NotReady{Reason: "draining"}
		}
		if embedded != nil && !embedded.Writable() {
			return &telemetry.NotReady{Reason: "the embedded NATS server cannot write to its disk; free some space"}
		}
		if err := s.ledger.Streams.Ping(ctx); err != nil {
			return &telemetry.NotReady{Reason: ledgerFault(err), Cause: err}
		}
		if at := recheck.Load(); at != nil && time.Now().Before(*at) && !blobs.unanswered.Load() {
			return nil
		}
		recheck.Store(nil)
		identity, err := s.catalog.Identity(ctx)
		if errors.Is(err, keyring.ErrMissing) {
			return &telemetry.NotReady{Reason: "the blob store is encrypted with a key that is not in --key-file", Cause: err}
		}
		if err != nil {
			return &telemetry.NotReady{Reason: "the blob store cannot be read", Cause: err}
		}
		if identity == "" {
			return &telemetry.NotReady{Reason: "the blob store has been emptied or unmounted"}
		}
		if s.onBucket {
			recheck.Store(new(time.Now().Add(bucketMaxAge)))
		}
		return nil
	}
}

func ledgerFault(err error) string {
	switch {
	case errors.Is(err, streams.ErrOldServer):
		return "the NATS server is older than " + streams.MinServerVersion + "; upgrade it"
	case errors.Is(err, streams.ErrNotWritable):
		return "the ledger takes no writes; if the disk of NATS is or was full, free some space and restart NATS"
	default:
		return "the ledger in NATS does not answer"
	}
}
