package wiring

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/command"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/telemetry"
	"github.com/statemill/statemill/internal/worker"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Process is the settings that every long-running program has.
type Process struct {
	Listen    string        `default:"${listen}" placeholder:"HOST:PORT" help:"Address to serve HTTP on (default: ${default})."`
	TLSCert   string        `name:"tls-cert" type:"existingfile" and:"tls" placeholder:"FILE" help:"Certificate chain in PEM; serves HTTPS."`
	TLSKey    string        `name:"tls-key" type:"existingfile" and:"tls" placeholder:"FILE" help:"The certificate's private key in PEM."`
	LogLevel  zapcore.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: ${default})."`
	LogFormat string        `default:"${log_format}" enum:"text,json" help:"text or json."`
	Lease     time.Duration `default:"20s" help:"How long a silent worker keeps its job, from 1s to 30s."`
	Drain     time.Duration `default:"20s" help:"How long running work may go on after SIGTERM."`

	Storage  `group:"Storage"`
	NATS     `group:"NATS"`
	Platform `group:"Platform"`
}

// services is what the stages stand on.
type services struct {
	log      *zap.Logger
	metrics  *prometheus.Registry
	blobs    *blobstore.Store
	catalog  *catalog.Catalog
	schemas  *schemacache.Cache
	ledger   *ledger.Ledger
	workers  *worker.Pool
	platform Platform
}

// stage is something that a process runs.
type stage struct {
	// run blocks until its context ends and its work has drained.
	run     func(context.Context) error
	handler http.Handler
}

// plan says what a process is made of.
type plan struct {
	log     *zap.Logger
	data    DataDir
	connect func() (*nats.Conn, error)
	stages  []builder
	// listening is told the process's URL once it answers.
	listening func(url string) error
}

func (p Process) logger(w io.Writer) *zap.Logger {
	return telemetry.NewLogger(w, p.LogLevel, p.LogFormat == "json")
}

func (p Process) tlsConfig() (*tls.Config, error) {
	if p.TLSCert == "" {
		return nil, nil
	}
	cert, err := tls.LoadX509KeyPair(p.TLSCert, p.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("loading --tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}, nil
}

// run serves until ctx ends, and then drains.
func (p Process) run(ctx context.Context, plan plan) error {
	if p.Lease < time.Second || p.Lease > 30*time.Second {
		return command.Usagef("--lease must be from 1s to 30s")
	}
	blobs, err := p.OpenBlobs(ctx, plan.data)
	if err != nil {
		return err
	}
	defer blobs.Close()
	conn, err := plan.connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer func() { _ = conn.FlushTimeout(time.Second) }() // The last acknowledgements; if lost, their jobs repeat.

	s := &services{log: plan.log, metrics: telemetry.NewRegistry(), blobs: blobs, catalog: catalog.New(blobs), schemas: p.Schemas(blobs), platform: p.Platform}
	if s.ledger, err = ledger.Open(ctx, conn, s.catalog, p.ledgerConfig()); err != nil {
		return err
	}
	s.workers = worker.NewPool(s.ledger, worker.Config{Lease: p.Lease, Drain: p.Drain}, s.log, s.metrics)

	var stages []stage
	handler := http.NotFoundHandler()
	for _, settings := range plan.stages {
		built, err := settings.build(ctx, s)
		if err != nil {
			return err
		}
		if stages = append(stages, built); built.handler != nil {
			handler = built.handler
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return p.serveHTTP(ctx, plan, telemetry.Handler(s.metrics, s.ready(ctx), s.log, handler))
	})
	for _, stage := range stages {
		group.Go(func() error { return stage.run(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.log.Info("stopped")
	return nil
}

func (s *services) tokens(admin string) *auth.Tokens { return auth.New(admin) }

func (s *services) ready(running context.Context) func(context.Context) error {
	return func(ctx context.Context) error {
		if running.Err() != nil {
			return errors.New("draining")
		}
		if err := s.ledger.Ping(ctx); err != nil {
			return err
		}
		identity, err := s.catalog.Identity(ctx)
		if err == nil && identity == "" {
			err = errors.New("the blob store has been emptied or unmounted")
		}
		return err
	}
}

func (p Process) serveHTTP(ctx context.Context, plan plan, handler http.Handler) error {
	tlsConfig, err := p.tlsConfig()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	url := "http://" + listener.Addr().String()
	if tlsConfig != nil {
		url, listener = "https://"+listener.Addr().String(), tls.NewListener(listener, tlsConfig)
	}
	if plan.listening != nil {
		if err := plan.listening(url); err != nil {
			return err
		}
	}
	plan.log.Info("listening", zap.String("url", url))

	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          zap.NewStdLog(plan.log.Named("http")),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	plan.log.Info("draining")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.Drain)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	return nil
}
