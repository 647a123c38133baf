package ledger

import (
	"context"
	"time"
)

const (
	probeInterval = 3 * time.Second
	// An election is over within this many probes.
	probesToLeave = 4
)

// StayConnected moves the connection to another NATS server whenever the ledger keeps failing to
// answer, until ctx ends. The client would stay for good with a server that is cut off from its
// cluster, and for minutes with one whose machine has lost power.
func (l *Ledger) StayConnected(ctx context.Context) {
	if l.ledger.CachedInfo().Config.Replicas <= 1 {
		return
	}
	conn := l.js.Conn()
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		probe, cancel := context.WithTimeout(ctx, probeInterval)
		stream, err := l.js.Stream(probe, ledgerStream)
		cancel()
		led := err == nil && (stream.CachedInfo().Cluster == nil || stream.CachedInfo().Cluster.Leader != "")
		if failures++; led || !conn.IsConnected() {
			failures = 0
		}
		if failures == probesToLeave {
			failures = 0
			_ = conn.ForceReconnect() // It fails only if the connection has been closed.
		}
	}
}
