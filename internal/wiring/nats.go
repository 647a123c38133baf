package wiring

import (
	"errors"
	"fmt"
	"net/url"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/command"
	"github.com/statemill/statemill/internal/ledger"
)

// NATS is the settings for JetStream.
type NATS struct {
	NATSURL      string       `name:"nats-url" placeholder:"URL" help:"An outside NATS server, or several with commas. It must sync every write."`
	NATSReplicas int          `name:"nats-replicas" default:"1" help:"Copies of each stream; 3 on a cluster."`
	LedgerSize   command.Size `default:"4GiB" placeholder:"SIZE" help:"Limit of the ledger's stream (default: ${default})."`
	QueueSize    command.Size `default:"512MiB" placeholder:"SIZE" help:"Limit of each queue's stream (default: ${default})."`
}

func (n NATS) ledgerConfig() ledger.Config {
	return ledger.Config{Replicas: n.NATSReplicas, LedgerBytes: int64(n.LedgerSize), QueueBytes: int64(n.QueueSize)}
}

// dial connects to an outside server.
func (n NATS) dial(log *zap.Logger) (*nats.Conn, error) {
	conn, err := nats.Connect(n.NATSURL,
		nats.Name("statemill"),
		nats.MaxReconnects(-1),
		nats.DisconnectErrHandler(func(conn *nats.Conn, err error) {
			if !conn.IsClosed() {
				log.Warn("lost the connection to NATS", zap.Error(err))
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("connected to NATS again") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reports an error", zap.Error(err)) }),
	)
	if _, quotesPassword := errors.AsType[*url.Error](err); quotesPassword {
		return nil, command.Usagef("--nats-url is not a URL such as nats://host:4222")
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to --nats-url: %w", err)
	}
	return conn, nil
}
