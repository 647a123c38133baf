package jsonstate

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/internal/value"
)

// provider is one provider's part of a state, and the releases that might describe it.
type provider struct {
	address string
	pin     string
	// releases is in order of preference: the state's own registry host, then the newest.
	releases []schema.Release
	// pinned is the position of the release that is pinned or built in, or -1.
	pinned int
	// builtin is the contents of the built-in release, if that is used. chooseGenerations fills it.
	builtin schema.Records
	// unqualified is set if the state knows the provider only by name.
	unqualified bool
	// namesakes is the sorted addresses of all releases with its name, which decide what such a name means.
	namesakes []string
	// namesakePins is the pins of all providers with its name, which may decide what releases are offered.
	namesakePins map[string]string
	groups       []*group
	byName       map[schema.Name]*group
}

// group is the instances of one resource type.
type group struct {
	name      schema.Name
	instances []*statefile.Instance
	// identities is set if any instance has an identity. If none has, identity schemas do not matter.
	identities bool
	// byRelease is filled on demand.
	byRelease []*variant
	byID      map[[2]schema.ID]*variant
	// sensitiveNames is set for redaction, if the releases have more than one schema for the type.
	sensitiveNames *schema.SensitiveNames
}

// variant is one distinct schema for a resource type. Most releases change few types, so a
// variant is loaded and tested once for all of the releases that have it.
type variant struct {
	ids [2]schema.ID
	// attributes and identity are set by load, to emptySchema where the release has no such schema.
	attributes, identity *schema.Schema
	from                 schema.Contents

	// bestReleases keeps its progress here: the nulls that this variant adds to each instance
	// tested so far, their sum, and whether some instance did not fit.
	nullsOf []int
	nulls   int
	unfit   bool
}

// emptySchema replaces a missing schema. It describes nothing, so every attribute is kept as stored.
var emptySchema = &schema.Schema{Type: schema.Structure(schema.Object, nil)}

// noVariant is the variant of a type that no release has.
var noVariant = &variant{attributes: emptySchema, identity: emptySchema}

// groupInstances sorts the instances by provider and type, and resolves old provider addresses.
func (j *job) groupInstances(ctx context.Context, schemas Schemas, pins map[string]string) error {
	byStored, byAddress := map[*address.Provider]*provider{}, map[string]*provider{}
	byName := map[string][]schema.Release{}
	for _, i := range j.state.Instances {
		p := byStored[i.Provider]
		if p == nil {
			if _, listed := byName[i.Provider.Name]; !listed {
				releases, err := schemas.Releases(ctx, i.Provider.Name)
				if err != nil {
					return err
				}
				byName[i.Provider.Name] = releases
			}
			releases := byName[i.Provider.Name]
			resolved := resolve(i.Provider, pins, releases)
			if byAddress[resolved] == nil {
				byAddress[resolved] = newProvider(resolved, pins[resolved], releases)
				byAddress[resolved].namesakePins = pinsNamed(pins, i.Provider.Name)
			}
			p = byAddress[resolved]
			byStored[i.Provider] = p
			p.unqualified = p.unqualified || i.Provider.Address == ""
		}
		p.add(i)
	}
	j.providers = slices.SortedFunc(maps.Values(byAddress), func(a, b *provider) int { return strings.Compare(a.address, b.address) })
	return nil
}

func pinsNamed(pins map[string]string, name string) map[string]string {
	named := maps.Clone(pins)
	maps.DeleteFunc(named, func(provider, _ string) bool { return !strings.HasSuffix(provider, "/"+name) })
	return named
}

func resolve(stored *address.Provider, pins map[string]string, releases []schema.Release) string {
	available := make([]string, len(releases))
	for i, release := range releases {
		available[i] = release.Provider
	}
	return stored.Resolve(slices.Collect(maps.Keys(pins)), available)
}

func newProvider(source, pin string, all []schema.Release) *provider {
	p := &provider{address: source, pin: pin, byName: map[schema.Name]*group{}}
	for _, wanted := range []string{source, address.OnOtherRegistry(source)} {
		for _, release := range all {
			if release.Provider == wanted {
				p.releases = append(p.releases, release)
			}
		}
	}
	for _, release := range all {
		p.namesakes = append(p.namesakes, release.Provider)
	}
	slices.Sort(p.namesakes)
	p.namesakes = slices.Compact(p.namesakes)
	p.pinned = slices.IndexFunc(p.releases, func(r schema.Release) bool {
		return r.Provider == source && (r.Version == pin || r.Version == "")
	})
	if source == address.Builtin && p.pinned < 0 {
		p.pinned, p.builtin = len(p.releases), schema.Records{}
		p.releases = append(p.releases, schema.Release{Provider: source, Contents: p.builtin})
	}
	return p
}

func (p *provider) add(i *statefile.Instance) {
	name := schema.Name{Role: schema.Managed, Type: i.Type}
	if i.Data {
		name.Role = schema.Data
	}
	g := p.byName[name]
	if g == nil {
		g = p.newGroup(name)
		p.byName[name], p.groups = g, append(p.groups, g)
	}
	g.instances, g.identities = append(g.instances, i), g.identities || hasIdentity(i)
}

func (p *provider) newGroup(name schema.Name) *group {
	return &group{name: name, byRelease: make([]*variant, len(p.releases)), byID: map[[2]schema.ID]*variant{}}
}

// variant returns a release's variant of a group's type, without loading it.
func (p *provider) variant(ctx context.Context, g *group, release int) (_ *variant, err error) {
	if known := g.byRelease[release]; known != nil {
		return known, nil
	}
	from := p.releases[release].Contents
	var ids [2]schema.ID
	ids[0], err = from.ID(ctx, g.name)
	if err != nil {
		return nil, err
	}
	if g.identities && g.name.Role == schema.Managed {
		ids[1], err = from.ID(ctx, schema.Name{Role: schema.Identity, Type: g.name.Type})
		if err != nil {
			return nil, err
		}
	}
	if g.byID[ids] == nil {
		g.byID[ids] = &variant{ids: ids, from: from, unfit: ids[0] == schema.ID{}}
	}
	g.byRelease[release] = g.byID[ids]
	return g.byID[ids], nil
}

// loadVariants returns the distinct variants that all the releases have of a group's type.
func (p *provider) loadVariants(ctx context.Context, g *group) (variants []*variant, _ error) {
	for release := range p.releases {
		v, err := p.variant(ctx, g, release)
		if err != nil {
			return nil, err
		}
		if err := v.load(ctx, g); err != nil {
			return nil, err
		}
		if !slices.Contains(variants, v) {
			variants = append(variants, v)
		}
	}
	return variants, nil
}

func (v *variant) described() bool { return v.ids[0] != schema.ID{} }

func (v *variant) load(ctx context.Context, g *group) (err error) {
	if v.attributes != nil {
		return nil
	}
	schemas := [2]*schema.Schema{emptySchema, emptySchema}
	for n, name := range [2]schema.Name{g.name, {Role: schema.Identity, Type: g.name.Type}} {
		if v.ids[n] != (schema.ID{}) {
			schemas[n], err = v.from.Load(ctx, name)
			if err != nil {
				return err
			}
		}
	}
	v.attributes, v.identity = schemas[0], schemas[1]
	return nil
}

// versionFits and identityVersionFits accept any deposed object, as Terraform does.
func (v *variant) versionFits(i *statefile.Instance) bool {
	return v.described() && (i.Deposed != "" || i.SchemaVersion == v.attributes.Version)
}

func (v *variant) identityVersionFits(i *statefile.Instance) bool {
	return v.identity != emptySchema && (i.Deposed != "" || i.IdentityVersion == v.identity.Version)
}

func hasIdentity(i *statefile.Instance) bool { return i.Identity.Kind() != scan.Absent }

// test measures how well a loaded variant fits an instance, and charges its growth to the budget.
// It stops once the fit exceeds bound.
func (j *job) test(i *statefile.Instance, v *variant, bound value.Fit) value.Fit {
	if j.growthBudget.Load() < 0 {
		return value.Fit{Mismatches: 1, Limit: tooMuchGrowth}
	}
	fit := j.measure(i, v, bound)
	// An instance counts once, however many variants it is tested with.
	if extra := fit.Growth - j.growth[i.Number]; extra > 0 {
		j.growth[i.Number] = fit.Growth
		j.growthBudget.Add(-int64(extra))
	}
	return fit
}

func (j *job) measure(i *statefile.Instance, v *variant, bound value.Fit) (fit value.Fit) {
	if !v.versionFits(i) {
		fit.Mismatches++
	}
	if hasIdentity(i) {
		identity := j.tree.Measure(value.Input{JSON: i.Identity}, v.identity.Type, value.Unbounded)
		fit.Nulls, fit.Growth, fit.Limit = identity.Nulls, identity.Growth, identity.Limit
		if identity.Mismatches > 0 || !v.identityVersionFits(i) {
			fit.Mismatches++
		}
	}
	bound.Mismatches -= fit.Mismatches
	if bound.Mismatches < 0 || fit.Limit != "" {
		return fit
	}
	bound.Nulls -= fit.Nulls
	rest := j.tree.Measure(attributes(i), v.attributes.Type, bound)
	return value.Fit{Mismatches: fit.Mismatches + rest.Mismatches, Nulls: fit.Nulls + rest.Nulls, Growth: fit.Growth + rest.Growth, Limit: rest.Limit}
}
