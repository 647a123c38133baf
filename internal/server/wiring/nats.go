package wiring

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/store/streams"
)

// NATS is the settings for JetStream.
type NATS struct {
	NATSURL      string       `name:"nats-url" placeholder:"URL" help:"An outside NATS server, or several with commas. Each must be ${nats_version} or later, and have sync_interval: always."`
	NATSUser     string       `name:"nats-user" placeholder:"NAME" help:"User on the outside server."`
	NATSPassword string       `name:"nats-password" placeholder:"PASSWORD" help:"That user's password."`
	NATSToken    string       `name:"nats-token" placeholder:"TOKEN" help:"Token for the outside server, in place of a user."`
	NATSCreds    string       `name:"nats-creds" placeholder:"FILE" help:"A .creds file with a user's JWT and seed."`
	NATSCA       string       `name:"nats-ca" placeholder:"FILE" help:"Authorities to trust, in PEM; requires TLS (default: the system's, for a tls:// URL)."`
	NATSCert     string       `name:"nats-cert" and:"nats-tls" placeholder:"FILE" help:"Client certificate in PEM."`
	NATSKey      string       `name:"nats-key" and:"nats-tls" placeholder:"FILE" help:"The client certificate's private key in PEM."`
	NATSReplicas int          `name:"nats-replicas" placeholder:"N" help:"Copies of each stream; 3 on a cluster (default: as many as it has, or 1)."`
	LedgerSize   command.Size `placeholder:"SIZE" help:"Limit of the ledger's stream (default: 4GiB, or its present limit if that is more)."`
	QueueSize    command.Size `placeholder:"SIZE" help:"Limit of each queue's stream (default: 512MiB, or its present limit if that is more)."`
}

func (n NATS) ledgerConfig() streams.Config {
	return streams.Config{Replicas: n.NATSReplicas, LedgerBytes: int64(n.LedgerSize), QueueBytes: int64(n.QueueSize)}
}

// dial connects to an outside server. The files are read again at each reconnection, so they can be rotated.
func (n NATS) dial(log *zap.Logger) (*nats.Conn, error) {
	options := []nats.Option{
		nats.Name("statemill"),
		nats.MaxReconnects(-1),
		// A buffered write would reach the next server before its version has been checked.
		nats.ReconnectBufSize(-1),
		// The default closes the connection permanently after two refusals, as while credentials are rotated.
		nats.IgnoreAuthErrorAbort(),
		nats.UserInfo(n.NATSUser, n.NATSPassword),
		nats.Token(n.NATSToken),
		nats.DisconnectErrHandler(func(conn *nats.Conn, err error) {
			if !conn.IsClosed() {
				log.Warn("lost the connection to NATS", zap.Error(err))
			}
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			if err := streams.CheckServer(conn); errors.Is(err, streams.ErrOldServer) {
				log.Error("refusing to write to this NATS server", zap.Error(err))
				return
			}
			log.Info("connected to NATS again")
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reports an error", zap.Error(err)) }),
	}
	if n.NATSCreds != "" {
		options = append(options, nats.UserCredentials(n.NATSCreds))
	}
	if n.NATSCA != "" {
		options = append(options, nats.RootCAs(n.NATSCA))
	}
	if n.NATSCert != "" {
		options = append(options, nats.ClientCert(n.NATSCert, n.NATSKey))
	}
	conn, err := nats.Connect(n.NATSURL, options...)
	if _, quotesPassword := errors.AsType[*url.Error](err); quotesPassword {
		return nil, command.Usagef("--nats-url is not a URL such as nats://host:4222")
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to --nats-url: %w", err)
	}
	if err := streams.CheckServer(conn); errors.Is(err, streams.ErrOldServer) {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// isUnreachable tells a server that is not up yet from one that has turned the connection down.
func isUnreachable(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error" // crypto/tls reports the server's refusal so.
	}
	return !errors.Is(err, nats.ErrTLS) && (errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF))
}

// runLoop starts a loop again if NATS went away while it was setting up its queues.
func runLoop(ctx context.Context, log *zap.Logger, run loop) error {
	_, err := waitFor(ctx, log, natsServer, streams.IsUnavailable, func() (struct{}, error) { return struct{}{}, run(ctx) })
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || streams.IsUnavailable(err)) {
		return nil
	}
	return err
}
