package inspect

import (
	"context"
	"iter"
	"net/http"
	"runtime"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Find searches the current version of each workspace in a token's scope, unless it was deleted at its source. It needs none of the memory
// budget to yield, so the caller's loop may wait for a client.
func (r *Inspector) Find(ctx context.Context, scope pattern.Set, m *Matcher) iter.Seq2[api.Found, error] {
	return r.FindIn(ctx, iters.Map(r.catalog.Workspaces(ctx, events.Workspace{}), func(ws events.Workspace) (*events.Workspace, error) {
		if !scope.Match(ws) || !m.Workspaces.Match(ws) {
			return nil, nil
		}
		return &ws, nil
	}), m)
}

// FindIn is Find for the given workspaces.
func (r *Inspector) FindIn(ctx context.Context, workspaces iter.Seq2[events.Workspace, error], m *Matcher) iter.Seq2[api.Found, error] {
	// More than the processors can use, because each also waits for the ledger and the blob store.
	width := runtime.GOMAXPROCS(0) + 8
	return parallel.FlatMap(ctx, width, workspaces, func(ctx context.Context, ws events.Workspace) ([]api.Found, error) {
		v, err := r.timeline.Find(ctx, ws, api.Latest)
		if api.StatusOf(err) == http.StatusNotFound {
			return nil, nil
		}
		where, deleted := api.Found{Workspace: ws, VersionID: v.ID}, false
		if err == nil {
			deleted, err = r.timeline.IsDeletedAtSource(ctx, v)
		}
		var found []api.Found
		var later *jsonstate.Secrets
		if err == nil && !deleted {
			later, err = r.laterSecrets(ctx, v)
		}
		if err == nil && !deleted {
			err = r.withStateAlone(ctx, catalog.Listed{Version: v}, func(state *jsonstate.State) { found = m.matchState(state.Hiding(later), where) })
		}
		_, reason, err := Classify(err)
		if reason != "" {
			where.Skip(api.CauseUnreadable, reason)
			found = []api.Found{where}
		}
		return found, err
	})
}

func (m *Matcher) matchState(state *jsonstate.State, where api.Found) (all []api.Found) {
	var text []byte
	var doubts Doubts
	for _, item := range state.Items() {
		if !m.Considers(item.Type, item.Provider) {
			continue
		}
		text = item.AppendRedacted(text[:0])
		if i := ParseInstance(text); m.Match(i, i.IdentifierDoubt(item.Fidelity == jsonstate.Partial), &doubts) {
			all = append(all, i.Describe(where))
		}
	}
	if doubts.Note(&where); where.Skipped != "" {
		all = append(all, where)
	}
	return all
}
