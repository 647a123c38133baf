package schemacache

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Fit says how well schemas describe one provider's instances in a state. It holds no value or name from the state.
type Fit struct {
	Provider string `json:"provider"`
	// Instances, Unfit and AddedNulls are as in [jsonstate.ProviderReport].
	Instances  int `json:"instances"`
	Unfit      int `json:"unfit"`
	AddedNulls int `json:"added_nulls"`
	// Lean is positive if the state looks newer than the one version that was asked about, and
	// negative if it looks older. It is a guess to steer a search by.
	Lean int `json:"lean"`
	// Unqualified is as in [jsonstate.ProviderReport]. Provider's namespace is then a guess.
	Unqualified bool `json:"unqualified,omitempty"`
}

// Fits measures a state against the cache, for each of its providers. A provider that is pinned
// in `only` is measured against that version alone. It fails as [Cache.Render] does.
func (c *Cache) Fits(ctx context.Context, state []byte, only Pins) ([]Fit, error) {
	only, err := only.Normalize()
	if err != nil {
		return nil, err
	}
	schemas := restrictedCatalog{c.catalog(only), only}
	// With no pins, hardly any state is exact, so the document is not written.
	report, err := jsonstate.Render(ctx, io.Discard, state, schemas, jsonstate.Options{MinFidelity: jsonstate.Exact})
	if err != nil && !errors.Is(err, jsonstate.ErrFidelity) {
		return nil, err
	}
	fits := make([]Fit, len(report.Providers))
	for i, p := range report.Providers {
		fits[i] = Fit{Provider: p.Provider, Instances: p.Instances, Unfit: p.Unfit, AddedNulls: p.AddedNulls, Unqualified: p.Unqualified}
		if only[p.Provider] == "" || p.Unfit+p.AddedNulls == 0 {
			continue
		}
		fits[i].Lean, err = schemas.leanOfVersions(ctx, state, p.Provider)
		if err != nil {
			return nil, err
		}
		fits[i].Lean = cmp.Or(fits[i].Lean, leanOfAttributes(report, p.Provider))
	}
	return fits, nil
}

// restrictedCatalog offers only the pinned release of each pinned provider, and hides any other
// with the same short name.
type restrictedCatalog struct {
	all  schema.Catalog
	only Pins
}

func (c restrictedCatalog) Releases(ctx context.Context, name string) ([]schema.Release, error) {
	releases, err := c.all.Releases(ctx, name)
	for provider := range c.only {
		if path.Base(provider) == name {
			return slices.DeleteFunc(releases, func(r schema.Release) bool { return c.only[r.Provider] != r.Version }), err
		}
	}
	return releases, err
}

// leanOfVersions compares schema versions, which seldom change but never fall.
func (c restrictedCatalog) leanOfVersions(ctx context.Context, text []byte, provider string) (lean int, err error) {
	releases, err := c.Releases(ctx, path.Base(provider))
	at := slices.IndexFunc(releases, func(r schema.Release) bool { return r.Provider == provider })
	if err != nil || at < 0 {
		return 0, err
	}
	state, err := statefile.Parse(text)
	if err != nil {
		return 0, err
	}
	for _, i := range state.Instances {
		if i.Data || i.Deposed != "" || i.Provider.Resolve([]string{provider}) != provider {
			continue
		}
		name := schema.Name{Role: schema.Managed, Type: i.Type}
		id, err := releases[at].ID(ctx, name)
		if err != nil {
			return 0, err
		}
		if id == (schema.ID{}) {
			continue
		}
		s, err := releases[at].Load(ctx, name)
		if err != nil {
			return 0, err
		}
		lean += cmp.Compare(i.SchemaVersion, s.Version)
	}
	return lean, nil
}

// leanOfAttributes gives each instance a vote. Providers add far more than they remove, so an
// attribute that only the state has suggests a newer state, and one that only the schema has, an older.
func leanOfAttributes(report *jsonstate.Report, provider string) (lean int) {
	for _, i := range report.Instances {
		if i.Provider != provider {
			continue
		}
		unknown := 0
		for _, problem := range i.Problems {
			if problem.Reason != "type" {
				unknown++
			}
		}
		lean += cmp.Compare(unknown, i.AddedNulls)
	}
	return lean
}
