package wiring

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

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

func (i Ingest) build(_ context.Context, s *services) (stage, error) {
	if i.AdminToken == "" {
		return stage{}, command.Usagef("ingest needs --admin-token or STATEMILL_ADMIN_TOKEN")
	}
	in := ingest.New(s.ledger, s.catalog, int64(i.MaxStateSize))
	in.Tracer = s.tracer
	hooks, follow, err := i.Follow.build(s, in)
	if err != nil {
		return stage{}, err
	}
	api := server.New(server.Config{
		Ledger: s.ledger, Catalog: s.catalog, Schemas: s.schemas, Workers: s.workers, Log: s.log.Named("ingest"), Metrics: s.metrics,
		Intake:        in,
		Tokens:        s.tokens(i.AdminToken),
		ClientTimeout: i.ClientTimeout,
		Hooks:         hooks,
	})
	return stage{handler: api, run: func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return api.Run(ctx) })
		group.Go(func() error { return follow(ctx) })
		return group.Wait()
	}}, nil
}
