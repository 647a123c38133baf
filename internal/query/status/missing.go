package status

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// MissingSchemas is the function of that name, for the reporter's catalog.
func (r *Reporter) MissingSchemas(ctx context.Context, scope pattern.Set) ([]api.MissingSchema, error) {
	return MissingSchemas(ctx, r.catalog, scope)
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
		// The wants of one schema and workspace are next to each other.
		if n := len(m.Workspaces); n == 0 || m.Workspaces[n-1] != w.Workspace {
			m.Workspaces = append(m.Workspaces, w.Workspace)
		}
		found[key] = m
	}
	return slices.SortedFunc(maps.Values(found), func(a, b api.MissingSchema) int {
		return cmp.Or(strings.Compare(a.Provider, b.Provider), strings.Compare(a.Version, b.Version))
	}), nil
}
