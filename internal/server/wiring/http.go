package wiring

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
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
