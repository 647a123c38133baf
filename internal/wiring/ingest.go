package wiring

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/follow"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/server"
)

// Ingest is the settings of the ingest stage.
type Ingest struct {
	AdminToken    string        `placeholder:"TOKEN" help:"The first token, which may do everything. If unset, serve makes one in the data folder."`
	MaxStateSize  command.Size  `default:"1GiB" placeholder:"SIZE" help:"Largest state to accept (default: ${default})."`
	ClientTimeout time.Duration `default:"30s" help:"How long a client may take over each 64 KiB of a body."`

	Follow Follow `embed:""`
}

func (i Ingest) build(s *services) (stage, error) {
	if i.AdminToken == "" {
		return stage{}, command.Usagef("ingest needs --admin-token or STATEMILL_ADMIN_TOKEN")
	}
	log := s.log.Named("ingest")
	in := ingest.New(ingest.Config{
		Ledger: s.ledger, Catalog: s.catalog, Workers: s.workers, Log: log, Metrics: s.metrics, Tracer: s.tracer, MaxSize: int64(i.MaxStateSize),
	})
	hooks, follow, err := i.Follow.build(s, in)
	if err != nil {
		return stage{}, err
	}
	api := server.New(server.Config{
		Ledger: s.ledger, Catalog: s.catalog, Schemas: s.schemas, Loader: s.loader, Log: log, Metrics: s.metrics,
		Ingester:      in,
		Tokens:        auth.New(i.AdminToken, s.blobs),
		ClientTimeout: i.ClientTimeout,
		Hooks:         hooks,
	})
	return stage{handler: api, run: func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return in.Run(ctx) })
		group.Go(func() error { return follow(ctx) })
		return group.Wait()
	}}, nil
}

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
