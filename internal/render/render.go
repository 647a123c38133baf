// Package render is the stage that turns stored raw state into stored JSON state.
package render

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/spool"
	"github.com/statemill/statemill/internal/worker"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Config is what the stage stands on.
type Config struct {
	Ledger  *ledger.Ledger
	Catalog *catalog.Catalog
	Schemas *schemacache.Cache
	Workers *worker.Pool
	Log     *zap.Logger
	Metrics prometheus.Registerer
	// Concurrency is the number of versions that each queue renders at once.
	Concurrency int
	// MaxBytes bounds the raw state that each of the two lanes holds at once.
	MaxBytes int64
}

// Stage renders versions in any order.
type Stage struct {
	Config
	renders *prometheus.CounterVec
}

// New returns the stage.
func New(config Config) *Stage {
	return &Stage{Config: config, renders: promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "statemill_renders_total", Help: "Versions rendered, by fidelity; none means no JSON state.",
	}, []string{"fidelity"})}
}

// Run renders until ctx ends.
func (s *Stage) Run(ctx context.Context) error {
	live, history := newLane(s.MaxBytes), newLane(s.MaxBytes)
	group, ctx := errgroup.WithContext(ctx)
	for queue, lane := range map[ledger.Queue]*lane{ledger.Live: live, ledger.Recent: history, ledger.Bulk: history} {
		group.Go(func() error {
			return s.Workers.Run(ctx, worker.Queue{
				Name:        queue,
				Concurrency: s.Concurrency,
				Handle:      func(ctx context.Context, job worker.Job) error { return s.handle(ctx, lane, job) },
				Keep:        s.keep,
			})
		})
	}
	return group.Wait()
}

func (s *Stage) handle(ctx context.Context, lane *lane, job worker.Job) error {
	v, err := ledger.DecodeJob(job.Data)
	if err != nil {
		return worker.GiveUp("bad_job", fmt.Errorf("cannot read job %d on %s: %w", job.Seq, job.Subject, err))
	}
	if err := s.Catalog.RepairVersion(ctx, v); err != nil {
		return unlessDeleted(err)
	}
	leave, err := lane.admit(ctx, v.Size, job.Deliveries)
	if err != nil {
		return err
	}
	doc := spool.New()
	defer doc.Close()
	report, err := func() (*jsonstate.Report, error) {
		defer leave()
		return s.render(ctx, v, doc)
	}()

	refusal, refused := errors.AsType[*jsonstate.Error](err)
	switch {
	case err == nil:
		return s.finish(ctx, v, catalog.Render{
			Time: time.Now().UTC(), Fidelity: report.Fidelity, Resources: report.Resources, Missing: report.Missing,
			Size: doc.Size(), SHA256: doc.SHA256(),
		}, report, doc)
	case !refused:
		return err
	case refusal.Code == jsonstate.CodeEncrypted, refusal.Code == jsonstate.CodeNewerFormat:
		// These are expected, so they are no failure for an operator to look into.
		return s.finish(ctx, v, catalog.Render{Time: time.Now().UTC(), Reason: refusal.Code, Message: refusal.Message}, nil, nil)
	default:
		return worker.GiveUp(refusal.Code, refusal)
	}
}

func (s *Stage) render(ctx context.Context, v catalog.Version, doc *spool.Spool) (*jsonstate.Report, error) {
	state, err := s.Catalog.ReadRaw(ctx, v)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, catalog.ErrCorrupt) {
		return nil, worker.GiveUp("damaged", err)
	}
	if err != nil {
		return nil, err
	}
	report, err := s.Schemas.Render(ctx, doc, state, schemacache.RenderOptions{Pins: v.Pins})
	if err != nil {
		return nil, err
	}
	return report, doc.Finish()
}
