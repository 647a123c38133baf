package ledger

import (
	"context"
	"time"

	"github.com/statemill/statemill/internal/retry"
)

const (
	probeInterval = 3 * time.Second
	// An election is over within this many probes.
	probesBeforeReconnect = 4
)

// StayConnected moves the connection to another NATS server whenever the ledger keeps failing to
// answer, until ctx ends. By itself, the client would stay for ever with a server that is cut off from its
// cluster, and for minutes with one whose machine has lost power.
func (l *Ledger) StayConnected(ctx context.Context) {
	if !l.clustered() {
		return
	}
	conn := l.js.Conn()
	for failures, next := 0, time.Now().Add(probeInterval); retry.Sleep(ctx, time.Until(next)) == nil; {
		next = time.Now().Add(probeInterval)
		probe, cancel := context.WithTimeout(ctx, probeInterval)
		stream, err := l.js.Stream(probe, ledgerStream)
		cancel()
		hasLeader := err == nil && (stream.CachedInfo().Cluster == nil || stream.CachedInfo().Cluster.Leader != "")
		failures++
		if hasLeader || !conn.IsConnected() {
			failures = 0
		}
		if failures == probesBeforeReconnect {
			failures = 0
			_ = conn.ForceReconnect() // It fails only if the connection has been closed.
		}
	}
}
