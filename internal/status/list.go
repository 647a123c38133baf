package status

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// listWidth is how many rows of a listing are read at once.
const listWidth = 16

// Workspaces describes those that have a version and that match selects, in a stable order, starting after one.
func (r *Reader) Workspaces(ctx context.Context, after events.Workspace, match func(events.Workspace) bool) iter.Seq2[api.Workspace, error] {
	return parallel.FlatMap(ctx, listWidth, r.catalog.Workspaces(ctx, after), func(ctx context.Context, ws events.Workspace) ([]api.Workspace, error) {
		if !match(ws) {
			return nil, nil
		}
		described, err := r.Workspace(ctx, ws)
		if described.Latest == nil {
			return nil, err
		}
		return []api.Workspace{described}, err
	})
}

// Versions describes a workspace's versions, newest first, after a Position if one is given.
func (w View) Versions(ctx context.Context, after string) iter.Seq2[api.Version, error] {
	return parallel.FlatMap(ctx, listWidth, w.reader.Placed(ctx, w.workspace, after), func(ctx context.Context, v Placed) ([]api.Version, error) {
		described, err := w.describeListed(ctx, v.Listed)
		described.Aside = v.Aside
		return []api.Version{described}, err
	})
}

// namesOtherWorkspace matches the reason that the first release stored for an event on the wrong subject.
var namesOtherWorkspace = regexp.MustCompile(`^the event is for \S+,`)

// Failures describes the failed jobs of the workspaces in scope, in order of ID, after an ID if one is given.
func (r *Reader) Failures(ctx context.Context, scope pattern.Set, after string) iter.Seq2[api.Failure, error] {
	return iters.Map(r.catalog.Failures(ctx, after), func(f record.Failure) (*api.Failure, error) {
		if !scope.Match(f.Workspace) {
			return nil, nil
		}
		if !scope.MatchesAll() {
			f.Message = namesOtherWorkspace.ReplaceAllLiteralString(f.Message, "the event is for another workspace,")
		}
		return &api.Failure{
			ID: f.ID, Stage: string(f.Stage), Workspace: f.Workspace, VersionID: f.VersionID, Reason: f.Reason, Message: f.Message, Time: f.Time,
		}, nil
	})
}

// Wants describes the versions in scope that lack a schema, after a Position if one is given.
func (r *Reader) Wants(ctx context.Context, scope pattern.Set, after string) iter.Seq2[api.Want, error] {
	return iters.Map(r.catalog.Wants(ctx, "", after), func(w catalog.Want) (*api.Want, error) {
		if !scope.Match(w.Workspace) {
			return nil, nil
		}
		if v, err := r.catalog.VersionOfWant(ctx, w); v == nil {
			return nil, err
		}
		return &api.Want{Missing: w.Missing, Workspace: w.Workspace, VersionID: w.VersionID, Arrived: w.Arrived, Position: w.Position()}, nil
	})
}

// MissingSchemas counts, in order of provider, the versions in scope that lack each schema. It needs no ledger.
func MissingSchemas(ctx context.Context, cat *catalog.Catalog, scope pattern.Set) ([]api.MissingSchema, error) {
	found := map[[2]string]api.MissingSchema{}
	for w, err := range cat.Wants(ctx, "", "") {
		if err != nil {
			return nil, err
		}
		if !scope.Match(w.Workspace) {
			continue
		}
		key := [2]string{w.Provider, w.Version}
		m := found[key]
		m.Provider, m.Version, m.Versions = w.Provider, w.Version, m.Versions+1
		if w.Fidelity == jsonstate.Partial {
			m.Partial++
		}
		found[key] = m
	}
	return slices.SortedFunc(maps.Values(found), func(a, b api.MissingSchema) int {
		return cmp.Or(strings.Compare(a.Provider, b.Provider), strings.Compare(a.Version, b.Version))
	}), nil
}
