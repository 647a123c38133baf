package wiring

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/cli/command"
	"github.com/statemill/statemill/internal/ingest"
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
	api := server.Config{
		Ledger: s.ledger, Catalog: s.catalog, Schemas: s.schemas, Loader: s.loader, Log: log, Metrics: s.metrics,
		Ingester:      in,
		Tokens:        auth.New(i.AdminToken, s.blobs),
		ClientTimeout: i.ClientTimeout,
	}
	follow, err := i.Follow.build(s, &api)
	if err != nil {
		return stage{}, err
	}
	return stage{handler: server.New(api), run: func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return in.Run(ctx) })
		group.Go(func() error { return follow(ctx) })
		return group.Wait()
	}}, nil
}
