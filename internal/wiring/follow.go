package wiring

import (
	"context"
	"time"

	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/follow"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/server"
)

// Follow is the settings for following the platform.
type Follow struct {
	Watch         []pattern.Pattern `placeholder:"GLOB" help:"Poll the platform's workspaces that match, and keep their new versions as history. May be repeated."`
	WatchInterval time.Duration     `default:"1m" help:"How often to poll."`
	WatchRate     float64           `default:"5" placeholder:"N" help:"API requests a second for following the platform (default: ${default})."`
	HookSecret    string            `placeholder:"SECRET" help:"The token that signs the platform's run notifications. With none, they are refused."`
}

func (f Follow) build(s *services, in *ingest.Ingester) (server.Hooks, func(context.Context) error, error) {
	if len(f.Watch) == 0 && f.HookSecret == "" {
		return server.Hooks{}, func(context.Context) error { return nil }, nil
	}
	if f.WatchInterval <= 0 || f.WatchRate < 0 {
		return server.Hooks{}, nil, command.Usagef("--watch-interval must be above 0, and --watch-rate 0 or more")
	}
	client, err := s.platform.Connect(f.WatchRate)
	if err != nil {
		return server.Hooks{}, nil, command.Usagef("--watch and --hook-secret: %v", err)
	}
	follower := follow.New(follow.Config{
		Client: client, Ledger: s.ledger, Ingester: in, Schemas: s.schemas, Log: s.log.Named("follow"), Metrics: s.metrics,
		Watch: f.Watch, Interval: f.WatchInterval, Lease: s.workers.Lease(),
	})
	return server.Hooks{Secret: f.HookSecret, Notify: follower.Notify}, follower.Run, nil
}
