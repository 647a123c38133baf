package history

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"runtime"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/compact"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Find searches the current version of each workspace in a token's scope, unless it was deleted at its source. It needs none of the memory
// budget to yield, so the caller's loop may wait for a client.
func (r *Reader) Find(ctx context.Context, scope pattern.Set, search api.Search) iter.Seq2[api.Found, error] {
	// More than the processors can use, because each also waits for the ledger and the blob store.
	width := runtime.GOMAXPROCS(0) + 8
	return parallel.FlatMap(ctx, width, r.catalog.Workspaces(ctx, events.Workspace{}), func(ctx context.Context, ws events.Workspace) ([]api.Found, error) {
		if !scope.Match(ws) || !search.Workspaces.Match(ws) {
			return nil, nil
		}
		v, err := r.status.Find(ctx, ws, api.Latest)
		if api.StatusOf(err) == http.StatusNotFound {
			return nil, nil
		}
		where, deleted := api.Found{Workspace: ws, VersionID: v.ID}, false
		if err == nil {
			deleted, err = r.status.IsDeletedAtSource(ctx, v)
		}
		if catalog.IsDamage(err) {
			where.Skipped = catalog.DescribeDamage(err)
			return []api.Found{where}, nil
		}
		if err != nil || deleted {
			return nil, err
		}
		held := r.loader.NewReservation()
		defer held.Release()
		if err := held.Acquire(ctx, v.Size); err != nil {
			return nil, err
		}
		var found []api.Found
		skipped, err := r.withState(ctx, v, func(state *jsonstate.State) { found = findIn(state, search, where) })
		if skipped != "" {
			where.Skipped = skipped
			return []api.Found{where}, nil
		}
		return found, err
	})
}

// findIn compares the ID with redacted values only. A quick look in the unredacted text would let
// the time taken tell whether a guess at a secret was right.
func findIn(state *jsonstate.State, search api.Search, where api.Found) []api.Found {
	var all []api.Found
	var text []byte
	provider, withoutSchema, hidden := "/"+strings.ToLower(search.Provider), 0, 0
	for _, item := range state.Items() {
		if item.Type == "" || search.Type != "" && item.Type != search.Type || search.Provider != "" && !strings.HasSuffix("/"+item.Provider, provider) {
			continue
		}
		text = item.AppendRedacted(text[:0])
		found := where
		found.ID, found.ARN = identifiers(compact.Value(text).Get("values"))
		switch {
		case search.ID == "", search.ID == found.ID, search.ID == found.ARN:
			found.Address, found.DeposedKey, found.Type, found.Provider = item.Address, item.DeposedKey, item.Type, item.Provider
			all = append(all, found)
		case item.Fidelity == jsonstate.Partial && found.ID == "":
			withoutSchema++
		case (found.ID == "" || found.ARN == "") && hidesIdentifier(compact.Value(text).Get("sensitive_values")):
			hidden++
		}
	}
	var reasons []string
	if withoutSchema > 0 {
		reasons = append(reasons, fmt.Sprintf("no cached schema fits %d of its instances, so their IDs count as sensitive", withoutSchema))
	}
	if hidden > 0 {
		reasons = append(reasons, fmt.Sprintf("the ID or ARN of %d of its instances is hidden as sensitive", hidden))
	}
	if reasons != nil {
		where.Skipped = strings.Join(reasons, ", and ")
		all = append(all, where)
	}
	return all
}

func hidesIdentifier(marks compact.Value) bool {
	return string(marks) == "true" || string(marks.Get("id")) == "true" || string(marks.Get("arn")) == "true"
}

func identifiers(values compact.Value) (id, arn string) {
	for name, value := range values.Children() {
		switch string(name) {
		case `"arn"`:
			arn, _ = value.Text()
		case `"id"`:
			// Attributes are in order of name, so there is no more to find.
			id, isText := value.Text()
			if !isText && !value.Unset() && !value.IsObject() && !value.IsArray() {
				id = string(value)
			}
			return id, arn
		}
	}
	return "", arn
}
