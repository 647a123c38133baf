package jsonstate

import (
	"context"
	"maps"
	"math"

	"github.com/statemill/statemill/pkg/internal/schema"
)

// chooseGenerations gives each built-in type the first of its generations that fits the most instances.
// Like one release of Terraform, it uses the same one for all of them.
func (j *job) chooseGenerations(ctx context.Context, p *provider) error {
	if p.builtin == nil {
		return nil
	}
	for name, generations := range schema.Builtin() {
		p.builtin[name] = generations[0]
	}
	for _, g := range p.groups {
		fewest := math.MaxInt
		for _, generation := range schema.Builtin()[g.name] {
			identity := schema.Name{Role: schema.Identity, Type: g.name.Type}
			from := maps.Clone(p.builtin)
			from[g.name] = generation
			v := &variant{ids: [2]schema.ID{generation.ID()}, from: from}
			if record, found := from[identity]; found {
				v.ids[1] = record.ID()
			}
			if err := v.load(ctx, g); err != nil {
				return err
			}
			unfit := 0
			for _, i := range g.instances {
				unfit += min(1, j.test(i, v, mustFit).Mismatches)
			}
			if unfit < fewest {
				fewest, p.builtin[g.name] = unfit, generation
			}
			if unfit == 0 {
				break
			}
		}
	}
	return nil
}
