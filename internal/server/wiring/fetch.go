package wiring

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/helpers/command"
	background "github.com/statemill/statemill/internal/helpers/loop"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/internal/terraform/schemafetch"
)

// Providers is the setting of everything that may run a provider.
type Providers struct {
	ProviderTimeout time.Duration `default:"2m" placeholder:"DURATION" help:"How long a provider may take to give its schemas (default: ${default})."`
}

// Validate is called by the flag parser.
func (p Providers) Validate() error {
	if p.ProviderTimeout <= 0 {
		return errors.New("--provider-timeout must be more than 0")
	}
	return nil
}

// Fetch is serve's settings for fetching schemas.
type Fetch struct {
	SchemaFetch  bool               `default:"true" negatable:"" help:"Download and run the providers that stored versions and pins name, for their schemas."`
	SchemaMirror string             `placeholder:"URL|DIR" help:"Take providers from this network mirror or folder, and not from registries."`
	SchemaAllow  []schemafetch.Rule `default:"hashicorp/*" placeholder:"PATTERN" help:"Providers that may run, as NAMESPACE/NAME on the public registries, or HOST/NAMESPACE/NAME (default: ${default})."`
	Providers    Providers          `embed:""`

	// isAlone is set if NATS is embedded, so that no other replica can be fetching.
	isAlone bool
}

// FetchDir returns where the fetcher with a given name unpacks providers. It is outside the data folder,
// so that a large provider cannot fill the disk that state is written to.
func FetchDir(name string) string {
	return filepath.Join(os.TempDir(), fmt.Sprintf("statemill-fetch-%.8x", sha256.Sum256(fmt.Append(nil, os.Getuid(), name))))
}

func (f Fetch) build(s *services) (stage, error) {
	log := s.log.Named("schemas")
	source, err := schemafetch.NewSource(f.SchemaMirror, func(err error) { log.Warn("cannot read a registry's token", zap.Error(err)) })
	if err != nil {
		return stage{}, command.Usagef("--schema-mirror: %v", err)
	}
	dir, err := s.data.Path("")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	fetcher := schemafetch.Fetcher{Source: source, Allow: f.SchemaAllow, Timeout: f.Providers.ProviderTimeout, FlagPrefix: "schema-", TempDir: FetchDir(dir)}
	follow := func(ctx context.Context) error { return fetcher.Follow(ctx, s.server.Local(), log) }
	if f.isAlone {
		return stage{loops: []loop{follow}}, err
	}
	lease := register.New[register.Holder](s.ledger.Registers, "fetcher")
	return stage{loops: []loop{func(ctx context.Context) error {
		return background.Loop{Pause: s.workers.Lease() / 4, Log: log, Failure: "cannot take the lease on fetching"}.Run(ctx, func(ctx context.Context) error {
			if err := register.WithLease(ctx, lease, s.workers.Lease(), nil, follow); !errors.Is(err, register.ErrLeaseHeld) {
				return err
			}
			return nil
		})
	}}}, err
}
