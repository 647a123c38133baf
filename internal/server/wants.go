package server

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// maxFetchReportSize is more than a fetcher sends, and less than NATS stores.
const maxFetchReportSize = 768 << 10

func (s *Server) listWants(x *call) error {
	return replyPage(x, s.Reader.Wants(x.ctx, x.scope(), x.query("after")), func(w api.Want) string { return w.Position })
}

// fitVersion lets a fetcher search without the state, so a process that only runs providers never holds a secret.
func (s *Server) fitVersion(x *call, v record.Version) error {
	fits, err := s.Loader.Fits(x.ctx, v, x.pins())
	return x.reply(singlePage(fits, asUnreadable(err)))
}

func (s *Server) deleteWant(x *call, v record.Version) error {
	return x.done(s.endWant(x.ctx, v, x.query("provider")))
}

// endWant refuses while the cache has something better than the stored result, since it is the want that causes the next render.
func (s *Server) endWant(ctx context.Context, v record.Version, provider string) error {
	stored, err := s.Catalog.Report(ctx, v)
	if stored == nil || !slices.ContainsFunc(stored.Providers, func(p jsonstate.ProviderReport) bool { return p.Provider == provider }) {
		return asUnreadable(err)
	}
	now, err := loader.Parse(ctx, s.Loader, v, func(raw []byte) (*jsonstate.Report, error) {
		state, err := s.Schemas.Prepare(ctx, raw, v.Pins)
		if err != nil {
			return nil, err
		}
		return state.Report(ctx)
	})
	if err != nil {
		return asUnreadable(err)
	}
	if !slices.EqualFunc(stored.Providers, now.Providers, func(a, b jsonstate.ProviderReport) bool {
		return a.Provider != provider || a.Unfit == b.Unfit && a.AddedNulls == b.AddedNulls
	}) {
		return api.Errorf(http.StatusConflict, "not_rendered", "%s@%s is about to be rendered with a better schema", v.Workspace, v.ID)
	}
	return s.Catalog.EndWant(ctx, v, provider)
}

// asUnreadable tells a fetcher that a fault is one version's own, so that it goes on with the others.
func asUnreadable(err error) error {
	switch refusal, refused := errors.AsType[*jsonstate.Error](err); {
	case refused:
		return api.Errorf(http.StatusUnprocessableEntity, refusal.Code, "%v", refusal)
	case errors.Is(err, catalog.ErrDeleted):
		return api.NotFound("%v", err)
	case catalog.IsDamage(err):
		return api.Errorf(http.StatusUnprocessableEntity, record.ReasonDamaged, "%s", catalog.DescribeDamage(err))
	default:
		return err
	}
}

func (s *Server) getFetcher(x *call) error { return x.reply(s.Ledger.Registers.Fetcher(x.ctx)) }

func (s *Server) putFetchReport(x *call) error {
	report, err := readJSON[api.FetchReport](x, maxFetchReportSize, "the body is not a fetcher's report", nil)
	if err != nil {
		return err
	}
	return x.done(s.Ledger.Registers.ReportFetching(x.ctx, report))
}

// Local does for a fetcher in the server's own process what the routes above do for one in another.
type Local struct {
	*register.Registers
	server *Server
}

// Local returns the server as a schemafetch.Server.
func (s *Server) Local() Local { return Local{s.Ledger.Registers, s} }

// Schemas lists the cache.
func (l Local) Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error] {
	return iters.Of(l.server.Schemas.List(ctx))
}

// ImportSchemas adds to the cache.
func (l Local) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	defer l.server.noteSchemas(ctx)
	return l.server.Schemas.Import(ctx, dump, opts)
}

// Wants lists those of every workspace.
func (l Local) Wants(ctx context.Context) iter.Seq2[api.Want, error] {
	return l.server.Reader.Wants(ctx, pattern.Set{"*"}, "")
}

// VersionFits measures a version.
func (l Local) VersionFits(ctx context.Context, ws events.Workspace, id string, only schemacache.Pins) (fits []schemacache.Fit, _ error) {
	v, err := l.server.Reader.Version(ctx, ws, id)
	if err == nil {
		fits, err = l.server.Loader.Fits(ctx, v, only)
	}
	return fits, asUnreadable(err)
}

// EndWant ends a want that no release can satisfy.
func (l Local) EndWant(ctx context.Context, w api.Want) error {
	v, err := l.server.Reader.Version(ctx, w.Workspace, w.VersionID)
	if err != nil {
		return asUnreadable(err)
	}
	return l.server.endWant(ctx, v, w.Provider)
}
