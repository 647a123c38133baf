// Package natsd runs a NATS server inside the process.
package natsd

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/statemill/statemill/pkg/events"
)

// ClientUser is the name that other programs connect with.
const ClientUser = "client"

const (
	ownUser = "statemill"
	// Replies to statemill carry state, so they use an inbox that clients cannot subscribe to.
	ownInbox = "_STATEMILL"
)

// Config describes the server.
type Config struct {
	// Dir holds JetStream's data.
	Dir string
	// Listen is a host:port for other programs. With none, the server opens no socket.
	Listen string
	// ClientPassword lets them send persist events and consume Rendered events, and nothing else.
	ClientPassword string
	TLS            *tls.Config
}

// Server is a running NATS server.
type Server struct {
	server   *server.Server
	password string
}

// Start returns once the server is ready.
func Start(config Config, log *zap.Logger) (*Server, error) {
	s := &Server{password: rand.Text()}
	options := &server.Options{
		ServerName: "statemill",
		JetStream:  true,
		StoreDir:   config.Dir,
		// The default syncs every two minutes, and loses acknowledged writes in a power cut.
		SyncAlways: true,
		// Each stream has a limit of its own. The default is a share of the free disk, and a
		// stream whose limit exceeds that does not come back after a restart.
		JetStreamMaxStore:  1 << 50,
		JetStreamMaxMemory: 64 << 20,
		MaxPayload:         8 << 20,
		NoSigs:             true,
		DontListen:         config.Listen == "",
		Users:              []*server.User{{Username: ownUser, Password: s.password}},
	}
	if config.Listen != "" {
		if err := listen(options, config); err != nil {
			return nil, err
		}
	}
	var err error
	if s.server, err = server.NewServer(options); err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	fatal := make(chan error, 1)
	s.server.SetLogger(logger{log.Named("nats").Sugar(), fatal}, false, false)
	s.server.Start()
	select {
	case err = <-fatal:
	default:
		if s.server.ReadyForConnections(time.Minute) {
			return s, nil
		}
		err = errors.New("it did not become ready")
	}
	s.Close()
	return nil, fmt.Errorf("starting NATS: %w", err)
}

func listen(options *server.Options, config Config) error {
	host, port, err := net.SplitHostPort(config.Listen)
	if err == nil {
		options.Port, err = strconv.Atoi(port)
	}
	if err != nil {
		return fmt.Errorf("the NATS address %q is not host:port", config.Listen)
	}
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	options.Host, options.TLSConfig = host, config.TLS
	const stream = events.RenderedStream
	options.Users = append(options.Users, &server.User{
		Username: ClientUser,
		Password: config.ClientPassword,
		Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: []string{
				"statemill.persist.*.*",
				"$JS.API.STREAM.INFO." + stream,
				"$JS.API.CONSUMER.*." + stream,
				"$JS.API.CONSUMER.*." + stream + ".>",
				"$JS.API.CONSUMER.MSG.NEXT." + stream + ".*",
				"$JS.ACK." + stream + ".>",
				"$JS.ACK.*.*." + stream + ".>",
			}},
			Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>", events.RenderedSubjects}},
		},
	})
	return nil
}

// Connect returns statemill's own connection.
func (s *Server) Connect() (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(s.server), nats.UserInfo(ownUser, s.password),
		nats.CustomInboxPrefix(ownInbox), nats.MaxReconnects(-1), nats.Timeout(time.Minute))
}

// URL is where other programs connect, if Listen was set.
func (s *Server) URL() string { return s.server.ClientURL() }

// Close stops the server and waits for it.
func (s *Server) Close() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
}

// logger passes the server's log to zap, and its fatal errors to Start.
type logger struct {
	*zap.SugaredLogger
	fatal chan<- error
}

func (l logger) Noticef(format string, args ...any) { l.Debugf(format, args...) }
func (l logger) Tracef(string, ...any)              {}

func (l logger) Warnf(format string, args ...any) {
	// The server gives this warning for any password that is not a bcrypt hash, even one made for this run.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.SugaredLogger.Warnf(format, args...)
	}
}

func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
