// Package natsd runs a NATS server inside the process.
package natsd

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/blobstore/keyring"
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
	// Keys, if there are any, encrypt the files.
	Keys keyring.Ring
}

// Server is a running NATS server. After a write to its disk has failed, it restarts by itself.
type Server struct {
	config   Config
	log      *zap.Logger
	password string
	// key encrypts JetStream's files, unless it is empty.
	key string

	current atomic.Pointer[instance]
	// stop ends the restarts, and supervisor waits for that.
	stop       context.CancelFunc
	supervisor sync.WaitGroup
}

// instance is one run of NATS, which cannot be started twice.
type instance struct {
	*server.Server
	// writable ends when a write to the disk fails.
	writable context.Context
}

func (i *instance) close() {
	i.Shutdown()
	i.WaitForShutdown()
}

// Start returns once the server is ready.
func Start(config Config, log *zap.Logger) (*Server, error) {
	log = log.Named("nats")
	key, err := prepareKey(config.Dir, config.Keys, log)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, log: log, password: rand.Text(), key: key}
	first, err := s.startInstance()
	if err != nil {
		return nil, err
	}
	s.current.Store(first)
	if config.Listen != "" {
		s.config.Listen = first.Addr().String() // A restart keeps a port that was chosen at random.
	}
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	s.supervisor.Go(func() { s.restartAfterWriteErrors(ctx) })
	return s, nil
}

func (s *Server) startInstance() (*instance, error) {
	config := s.config
	options := &server.Options{
		ServerName:   "statemill",
		JetStream:    true,
		StoreDir:     config.Dir,
		JetStreamKey: s.key,
		// The default syncs every two minutes, and loses acknowledged writes in a power cut. Only a test binary keeps it.
		SyncAlways: !testing.Testing(),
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
	created, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("starting NATS: %w", err)
	}
	writable, writeFailed := context.WithCancel(context.Background())
	started := &instance{created, writable}
	fatal := make(chan error, 1)
	started.SetLogger(logger{s.log.Sugar(), fatal, writeFailed}, false, false)
	started.Start()
	select {
	case err = <-fatal:
	default:
		if started.ReadyForConnections(time.Minute) {
			return started, nil
		}
		err = errors.New("it did not become ready")
	}
	started.close()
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

// RemoveConsumers deletes the files of the consumers that a glob matches, from the folder of a server that is not running.
func RemoveConsumers(dir, stream, glob string) error {
	dir = filepath.Join(dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", stream, "obs")
	names, err := fs.Glob(os.DirFS(dir), glob)
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}

// Connect returns statemill's own connection, which outlasts a restart.
func (s *Server) Connect() (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(s), nats.UserInfo(ownUser, s.password),
		nats.CustomInboxPrefix(ownInbox), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond), nats.Timeout(time.Minute))
}

// InProcessConn implements nats.InProcessConnProvider.
func (s *Server) InProcessConn() (net.Conn, error) { return s.current.Load().InProcessConn() }

// URL is where other programs connect, if Listen was set.
func (s *Server) URL() string { return s.current.Load().ClientURL() }

// Close stops the server and waits for it.
func (s *Server) Close() {
	s.stop()
	s.supervisor.Wait()
	s.current.Load().close()
}

// logger passes the server's log to zap, and reports its fatal errors and failed writes.
type logger struct {
	*zap.SugaredLogger
	fatal       chan<- error
	writeFailed func()
}

func (l logger) Noticef(format string, args ...any) { l.Debugf(format, args...) }
func (l logger) Tracef(string, ...any)              {}

func (l logger) Warnf(format string, args ...any) {
	// The server gives this warning for any password that is not a bcrypt hash, even one made for this run.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.SugaredLogger.Warnf(format, args...)
	}
}

func (l logger) Errorf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	l.Error(message)
	// NATS has no callback for this, and its health check misses a write that failed in the background.
	if strings.Contains(strings.ToLower(message), "critical write error") {
		l.writeFailed()
	}
}

func (l logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
