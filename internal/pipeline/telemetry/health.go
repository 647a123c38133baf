package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

// NewRegistry returns a registry with the Go runtime's and the process's own metrics.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// NotReady says why a process should get no requests.
type NotReady struct {
	// Reason must be fixed words, because /readyz shows it and needs no token.
	Reason string
	// Cause goes only to the log. It may be nil.
	Cause error
}

// Handler serves /healthz, /readyz and /metrics, and passes every other request to next untouched.
// It is not a ServeMux, which would redirect an unclean path before next could refuse it.
func Handler(registry *prometheus.Registry, ready func(context.Context) *NotReady, log *zap.Logger, next http.Handler) http.Handler {
	metrics := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/metrics":
			metrics.ServeHTTP(w, r)
		case "/healthz":
			fmt.Fprintln(w, "ok")
		case "/readyz":
			ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
			defer cancel()
			if why := ready(ctx); why != nil {
				log.Warn("not ready", zap.String("reason", why.Reason), zap.Error(why.Cause))
				http.Error(w, "not ready: "+why.Reason, http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "ok")
		default:
			next.ServeHTTP(w, r)
		}
	})
}
