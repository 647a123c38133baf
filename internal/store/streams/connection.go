package streams

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/mod/semver"

	"github.com/statemill/statemill/internal/helpers/loop"
)

const (
	probeInterval = 3 * time.Second
	// An election is over within this many probes.
	probesBeforeReconnect = 4
)

// MinServerVersion is the first NATS release in which two conditional writes cannot both win.
const MinServerVersion = "2.11.7"

// ErrOldServer means that the connection is to a NATS server older than MinServerVersion.
var ErrOldServer = errors.New("statemill needs NATS " + MinServerVersion + " or later, because an older server can give one lock to two clients")

// CheckServer fails unless conn is connected to a server that is safe to write to.
func CheckServer(conn *nats.Conn) error {
	version := conn.ConnectedServerVersion()
	if version == "" {
		return nats.ErrDisconnected
	}
	if semver.Compare("v"+strings.TrimPrefix(version, "v"), "v"+MinServerVersion) < 0 {
		return fmt.Errorf("upgrade the NATS server, which has version %s: %w", version, ErrOldServer)
	}
	return nil
}

// Connected reports whether there is a connection to NATS. A call that is made without one waits for it.
func (s *Streams) Connected() bool { return s.JS.Conn().IsConnected() }

// StayConnected moves the connection to another NATS server whenever its server is too old or the
// ledger keeps failing to answer, until ctx ends. By itself, the client would stay for ever with a server
// that is cut off from its cluster, and for minutes with one whose machine has lost power.
func (s *Streams) StayConnected(ctx context.Context) {
	conn, failures := s.JS.Conn(), 0
	_ = loop.Loop{Every: probeInterval}.Run(ctx, func(ctx context.Context) error {
		switch {
		case errors.Is(CheckServer(conn), ErrOldServer):
			failures = probesBeforeReconnect
		case !s.Clustered() || s.ledgerHasLeader(ctx) || !conn.IsConnected():
			failures = 0
		default:
			failures++
		}
		if failures == probesBeforeReconnect {
			failures = 0
			_ = conn.ForceReconnect() // It fails only if the connection has been closed.
		}
		return nil
	})
}

func (s *Streams) ledgerHasLeader(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeInterval)
	defer cancel()
	stream, err := s.JS.Stream(ctx, LedgerStream)
	return err == nil && (stream.CachedInfo().Cluster == nil || stream.CachedInfo().Cluster.Leader != "")
}

// Listen passes a subject's messages to handle until ctx ends.
func (s *Streams) Listen(ctx context.Context, subject string, handle nats.MsgHandler) error {
	subscription, err := s.JS.Conn().Subscribe(subject, handle)
	if err != nil {
		return fmt.Errorf("listening on %s: %w", subject, err)
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() }) // It fails only if the connection has closed.
	return nil
}
