//go:build unix

package schemafetch

import (
	"context"
	"iter"
	"slices"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// want names a version whose ID is the attributes of its one instance.
func (x *fixture) want(workspace, pin, attributes string) api.Want {
	parsed, err := events.ParseWorkspace(workspace)
	must(x.t, err)
	return api.Want{Missing: jsonstate.Missing{Provider: thing, Version: pin, Fidelity: jsonstate.Partial}, Workspace: parsed, VersionID: attributes}
}

// fakeServer renders its versions again whenever it is asked for its wants.
type fakeServer struct {
	store
	x        *fixture
	versions []api.Want
	state    api.Fetcher
	measured int
}

func (x *fixture) server(versions ...api.Want) *fakeServer {
	return &fakeServer{store: store{x.cache}, x: x, versions: versions}
}

func (s *fakeServer) add(version api.Want) {
	s.versions = append(s.versions, version)
	s.state.Wanted++
}

func (s *fakeServer) Wants(ctx context.Context) iter.Seq2[api.Want, error] {
	return iters.Map(iters.Of(s.versions, nil), func(w api.Want) (*api.Want, error) {
		pins := schemacache.Pins{}
		if w.Version != "" {
			pins[thing] = w.Version
		}
		state, err := s.Prepare(ctx, stateWith(s.x.t, w.VersionID), pins)
		must(s.x.t, err)
		report, err := state.Report(ctx)
		if err != nil || len(report.Missing) == 0 {
			return nil, err
		}
		w.Missing = report.Missing[0]
		w.Position = w.Workspace.String() + w.VersionID + w.Version + string(w.Fidelity)
		return &w, nil
	})
}

func (s *fakeServer) VersionFits(ctx context.Context, _ events.Workspace, id string, only schemacache.Pins) ([]schemacache.Fit, error) {
	if s.measured++; id == "deleted" {
		return nil, api.NotFound("there is no such version")
	}
	return s.x.measure(id)(ctx, only)
}

func (s *fakeServer) EndWant(_ context.Context, ended api.Want) error {
	s.versions = slices.DeleteFunc(s.versions, func(w api.Want) bool { return w.Workspace == ended.Workspace && w.VersionID == ended.VersionID })
	return nil
}

func (s *fakeServer) Fetcher(context.Context) (api.Fetcher, error) { return s.state, nil }

func (s *fakeServer) ReportFetching(_ context.Context, report api.FetchReport) error {
	s.state.Report = report
	return nil
}
