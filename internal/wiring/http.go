package wiring

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
)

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

func (p Process) listen(ctx context.Context) (listener net.Listener, url string, err error) {
	tlsConfig, err := p.tlsConfig()
	if err != nil {
		return nil, "", err
	}
	if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", p.Listen); err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	if tlsConfig != nil {
		return tls.NewListener(listener, tlsConfig), "https://" + listener.Addr().String(), nil
	}
	return listener, "http://" + listener.Addr().String(), nil
}

// serveHTTP answers until ctx ends, and then drains.
func (p Process) serveHTTP(ctx context.Context, log *zap.Logger, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		// This covers a body sent to a probe. The API sets its own deadlines.
		ReadTimeout:    time.Minute,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       zap.NewStdLog(log.Named("http")),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	log.Info("draining")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.Drain)
	defer cancel()
	if server.Shutdown(drain) != nil {
		return server.Close()
	}
	return nil
}

// startupGate answers requests until the stages have started, so that a process that waits for NATS
// passes its liveness probe and fails its readiness probe.
type startupGate struct{ open atomic.Pointer[started] }

type started struct {
	handler http.Handler
	ready   func(context.Context) error
}

var errStarting = errors.New("waiting for NATS")

func (d *startupGate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s := d.open.Load(); s != nil {
		s.handler.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "2")
	w.WriteHeader(http.StatusServiceUnavailable)
	_ = json.NewEncoder(w).Encode(api.Error{Code: "unavailable", Message: "the server is " + errStarting.Error()})
}

func (d *startupGate) ready(ctx context.Context) error {
	if s := d.open.Load(); s != nil {
		return s.ready(ctx)
	}
	return errStarting
}
