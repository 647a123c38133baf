package jsonstate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/statemill/statemill/pkg/internal/refusal"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/statefile"
	"github.com/statemill/statemill/pkg/internal/value"
)

// method is how an instance's schema was chosen. A lower value is better.
type method uint8

const (
	pinned method = iota
	inferred
	nearest
)

func (m method) fidelity() Fidelity {
	return [...]Fidelity{pinned: Exact, inferred: Inferred, nearest: Partial}[m]
}

// choice is a decision that many instances share.
type choice struct {
	provider *provider
	group    *group
	method   method
	variant  *variant
	// releases lists those that did equally well. The first is the one used. It is empty if no
	// release has the type.
	releases []int
	// sensitive has the type from each of those releases. An attribute is sensitive if any of them says so.
	sensitive []*schema.Type
}

type result struct {
	*choice
	nulls int
}

// mustFit is the bound that stops at the first mismatch.
var mustFit = value.Fit{Nulls: math.MaxInt}

// choose gives a schema to each of a provider's instances that the pinned release does not fit: one
// release for all of them, or else the best release for each.
func (j *job) choose(ctx context.Context, p *provider) error {
	remaining := slices.DeleteFunc(slices.Clone(p.groups), func(g *group) bool { return len(g.instances) == 0 })
	if len(remaining) == 0 {
		return nil
	}
	best, err := j.bestReleases(ctx, p, remaining)
	if err != nil {
		return err
	}
	for _, g := range remaining {
		if len(best) == 0 {
			if err := j.chooseEach(ctx, p, g); err != nil {
				return err
			}
			continue
		}
		c := newChoice(p, g, inferred, best)
		for n, i := range g.instances {
			j.results[i.Number] = result{choice: c, nulls: c.variant.nullsOf[n]}
		}
	}
	return nil
}

// newChoice requires that the releases' variants are loaded.
func newChoice(p *provider, g *group, m method, releases []int) *choice {
	c := &choice{provider: p, group: g, method: m, variant: noVariant, releases: releases}
	for _, release := range slices.Backward(releases) {
		c.variant = g.byRelease[release]
		if t := c.variant.attributes.Type; t.HasSensitive && !slices.Contains(c.sensitive, t) {
			c.sensitive = append(c.sensitive, t)
		}
	}
	return c
}

// choosePinned gives the pinned release to the instances that it fits, and removes them from their
// groups. It tests them in the state's order, so that memory is read sequentially.
func (j *job) choosePinned(ctx context.Context) error {
	var groups []*group
	for _, p := range j.providers {
		if p.pinned < 0 {
			continue
		}
		for _, g := range p.groups {
			v, err := p.variant(ctx, g, p.pinned)
			if err != nil {
				return err
			}
			if err := v.load(ctx, g); err != nil {
				return err
			}
			c := newChoice(p, g, pinned, []int{p.pinned})
			for _, i := range g.instances {
				j.results[i.Number].choice = c
			}
			groups = append(groups, g)
		}
	}
	if len(groups) == 0 {
		return nil
	}
	err := j.forEachInstance(ctx, func(j *job, i *statefile.Instance) {
		if r := &j.results[i.Number]; r.choice != nil {
			fit := j.test(i, r.variant, mustFit)
			r.nulls = fit.Nulls
			if fit.Mismatches > 0 {
				r.choice = nil
			}
		}
	})
	for _, g := range groups {
		g.instances = slices.DeleteFunc(g.instances, func(i *statefile.Instance) bool { return j.results[i.Number].choice != nil })
	}
	return err
}

// bestReleases returns the releases that fit every instance in the groups with the fewest added nulls.
//
// Testing every release in full would cost a render for each. So a release is tested only while
// its nulls stay within a bound, which starts at zero and doubles until some release fits every instance.
func (j *job) bestReleases(ctx context.Context, p *provider, groups []*group) ([]int, error) {
	for bound := 0; ; {
		var best []int
		next := math.MaxInt
		for release := range p.releases {
			nulls, fits, err := j.testRelease(ctx, p, groups, release, bound)
			switch {
			case err != nil:
				return nil, err
			case !fits:
			case nulls > bound:
				next = min(next, nulls)
			case nulls < bound:
				best, bound = []int{release}, nulls
			default:
				best = append(best, release)
			}
		}
		if len(best) > 0 || next == math.MaxInt {
			return best, nil
		}
		bound = max(next, 2*bound)
	}
}

// testRelease tests a release until it does not fit, its nulls pass bound, or it has fitted everything.
func (j *job) testRelease(ctx context.Context, p *provider, groups []*group, release, bound int) (nulls int, fits bool, err error) {
	// Results from other releases with the same variants cost nothing, and often decide the answer.
	for _, g := range groups {
		v, err := p.variant(ctx, g, release)
		if err != nil || v.unfit {
			return 0, false, err
		}
		nulls += v.nulls
	}
	// Most differences show in any instance, so one of each type is tried before the rest of any.
	for _, instanceLimit := range [...]int{1, math.MaxInt} {
		for _, g := range groups {
			v := g.byRelease[release]
			for len(v.nullsOf) < min(instanceLimit, len(g.instances)) && nulls <= bound {
				if err := cmp.Or(v.load(ctx, g), ctx.Err()); err != nil {
					return 0, false, err
				}
				fit := j.test(g.instances[len(v.nullsOf)], v, mustFit)
				if fit.Mismatches > 0 {
					v.unfit = true
					return 0, false, nil
				}
				v.nullsOf, v.nulls, nulls = append(v.nullsOf, fit.Nulls), v.nulls+fit.Nulls, nulls+fit.Nulls
			}
		}
	}
	return nulls, true, nil
}

// chooseEach gives each instance in a group the release that is best for it alone.
func (j *job) chooseEach(ctx context.Context, p *provider, g *group) error {
	variants, err := p.loadVariants(ctx, g)
	if err != nil {
		return err
	}
	variants = slices.DeleteFunc(variants, func(v *variant) bool { return !v.described() })
	if len(variants) == 0 {
		variants = []*variant{noVariant}
	}
	r := ranking{job: j, variants: variants, tied: make([]byte, len(variants))}
	if p.pinned >= 0 {
		r.pinned = g.byRelease[p.pinned]
	}
	choices := [nearest + 1]map[string]*choice{inferred: {}, nearest: {}}
	for _, i := range g.instances {
		if err := ctx.Err(); err != nil {
			return err
		}
		m := inferred
		fit, found := r.rank(i, mustFit)
		if !found {
			m = nearest
			fit, _ = r.rank(i, value.Unbounded)
		}
		if fit.Limit != "" {
			return refusal.New(refusal.Limit, "%s: %s", refusal.Name(i.FullAddress()), fit.Limit)
		}
		c := choices[m][string(r.tied)]
		if c == nil {
			c = newChoice(p, g, m, r.releases(p, g, m))
			choices[m][string(r.tied)] = c
		}
		j.results[i.Number] = result{choice: c, nulls: fit.Nulls}
	}
	return nil
}

// ranking finds the best variants for one instance after another.
type ranking struct {
	*job
	variants []*variant
	pinned   *variant
	// tied has a 1 for each of the best variants.
	tied []byte
	// lastBest is tried first. It was the best for the last instance, so it sets a tight bound.
	lastBest int
}

// rank finds the variants within a bound that have the fewest misfits, and then the fewest nulls.
// A pinned variant that does not fit still beats the others with as many misfits.
func (r *ranking) rank(i *statefile.Instance, bound value.Fit) (best value.Fit, found bool) {
	start, bestNulls := r.lastBest, 0
	for step := range r.variants {
		n := (start + step) % len(r.variants)
		fit := r.test(i, r.variants[n], bound)
		if fit.Mismatches > bound.Mismatches || fit.Nulls > bound.Nulls {
			continue
		}
		nulls := fit.Nulls
		if r.variants[n] == r.pinned {
			nulls = -1
		}
		switch order := cmp.Or(cmp.Compare(fit.Mismatches, best.Mismatches), cmp.Compare(nulls, bestNulls)); {
		case !found || order < 0:
			clear(r.tied)
			best, bestNulls, found, r.lastBest, r.tied[n] = fit, nulls, true, n, 1
			bound.Mismatches = fit.Mismatches
			if fit.Mismatches == 0 {
				bound.Nulls = fit.Nulls
			}
		case order == 0:
			best.Limit, r.tied[n] = cmp.Or(best.Limit, fit.Limit), 1
		}
	}
	return best, found
}

// releases lists the releases that have the best variants, the preferred first.
func (r *ranking) releases(p *provider, g *group, m method) []int {
	var releases []int
	for release, v := range g.byRelease {
		if n := slices.Index(r.variants, v); n < 0 || r.tied[n] == 0 {
			continue
		}
		if m == nearest && release == p.pinned {
			releases = slices.Insert(releases, 0, release)
		} else {
			releases = append(releases, release)
		}
	}
	return releases
}
