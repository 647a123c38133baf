// Package server has every HTTP route: Terraform's http backend, the API and the web page.
package server

import (
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/history"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/loader"
	"github.com/statemill/statemill/internal/publish"
	"github.com/statemill/statemill/internal/status"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Config is what the server needs.
type Config struct {
	Ledger   *ledger.Ledger
	Catalog  *catalog.Catalog
	Schemas  *schemacache.Cache
	Loader   *loader.Loader
	Ingester *ingest.Ingester
	Tokens   *auth.Tokens
	Log      *zap.Logger
	Metrics  prometheus.Registerer
	// ClientTimeout is how long a client may stall while it sends or receives a body.
	ClientTimeout time.Duration
	Hooks         Hooks
}

// Server is an http.Handler.
type Server struct {
	Config
	status     *status.Reader
	history    *history.Reader
	publishing publish.Control
	mux        *http.ServeMux
	requests   *prometheus.CounterVec
	duration   *prometheus.HistogramVec
}

// New returns a server.
func New(config Config) *Server {
	with := promauto.With(config.Metrics)
	s := &Server{
		Config:     config,
		status:     status.New(config.Ledger, config.Catalog),
		publishing: publish.Control{Ledger: config.Ledger, Catalog: config.Catalog},
		mux:        http.NewServeMux(),
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "statemill_http_requests_total", Help: "API requests, by route and status code.",
		}, []string{"route", "code"}),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "statemill_http_request_seconds", Help: "Time to answer an API request.", Buckets: prometheus.ExponentialBuckets(0.002, 3, 10),
		}, []string{"route"}),
	}
	s.history = history.New(config.Loader, s.status)
	config.Metrics.MustRegister(s.status.Collector(config.Log))
	for _, route := range s.routes() {
		s.mux.Handle(route.pattern, s.serve(route))
	}
	return s
}

// signed takes the place of a right on a route that has no token, and checks a signature itself.
const signed auth.Right = -1

// route is a handler and the right that it needs. If the pattern names a workspace, the token
// must also cover that.
type route struct {
	pattern string
	needs   auth.Right
	handle  func(*exchange) error
}

const (
	workspacePath = "/v1/workspaces/{org}/{name}"
	versionPath   = workspacePath + "/versions/{id}"
)

func (s *Server) routes() []route {
	return slices.Concat(s.backendRoutes(), s.eventRoutes(), s.readRoutes(), s.controlRoutes(), s.schemaRoutes(),
		s.backfillRoutes(), s.historyRoutes(), s.pageRoutes(), s.tokenRoutes(), s.maintenanceRoutes())
}
