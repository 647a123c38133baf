package web

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/mod/semver"

	"github.com/statemill/statemill/internal/query/inventory"
)

type usage struct {
	Terraform  []measure
	Providers  []providerChart
	Types      []measure
	HasGuesses bool
	Incomplete []string
	Pager      pager
}

type providerChart struct {
	Provider string
	Versions []measure
}

// Usage charts the Terraform versions, provider versions and resource types of the current versions.
func (s *Site) Usage(ctx context.Context, r Request) (Page, error) {
	found, err := s.Reader.Usage(ctx, r.Scope, nil)
	if err != nil {
		return Page{}, err
	}
	slices.SortFunc(found.Counts, func(a, b inventory.Counted) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), semver.Compare("v"+b.Version, "v"+a.Version), cmp.Compare(b.Version, a.Version))
	})
	data, most := usage{Incomplete: found.Incomplete}, 1
	for _, use := range found.Counts {
		row := measure{Label: cmp.Or(use.Version, "not known"), Count: use.Workspaces, Path: usePath(use.Use)}
		switch use.Kind {
		case inventory.UsesTerraform:
			data.Terraform = append(data.Terraform, row)
		case inventory.UsesProvider:
			if n := len(data.Providers); n == 0 || data.Providers[n-1].Provider != use.Name {
				data.Providers = append(data.Providers, providerChart{Provider: use.Name})
			}
			if use.Guesses > 0 {
				row.Note, data.HasGuesses = humanize.Comma(int64(use.Guesses))+" guessed", true
			}
			chart := &data.Providers[len(data.Providers)-1]
			chart.Versions, most = append(chart.Versions, row), max(most, row.Count)
		case inventory.UsesType:
			row.Label, row.Note = use.Name, plural(use.Instances, "instance")
			data.Types = append(data.Types, row)
		}
	}
	scaled(data.Terraform)
	for _, chart := range data.Providers {
		scaledTo(most, chart.Versions)
	}
	types, next := pageOf(r, pageSize, scaled(largestFirst(data.Types)))
	data.Types, data.Pager = types, newPager(r, next, "First", "More types")
	return Page{template: "usage", Title: "In use", Section: "usage", Data: data}, nil
}

// usePath leads to the workspaces that have a use. An empty version, which is one that is not known, stays in the link.
func usePath(use inventory.Use) string {
	if len(use.Name)+len(use.Version) > maxText {
		return ""
	}
	query := url.Values{string(use.Kind): {cmp.Or(use.Name, use.Version)}}
	if use.Kind == inventory.UsesProvider {
		query.Set("version", use.Version)
	}
	return workspacesPath + "?" + query.Encode()
}

func parseUse(query url.Values) *inventory.Use {
	switch {
	case query.Has(string(inventory.UsesTerraform)):
		return &inventory.Use{Kind: inventory.UsesTerraform, Version: query.Get(string(inventory.UsesTerraform))}
	case query.Has(string(inventory.UsesProvider)):
		return &inventory.Use{Kind: inventory.UsesProvider, Name: query.Get(string(inventory.UsesProvider)), Version: query.Get("version")}
	case query.Has(string(inventory.UsesType)):
		return &inventory.Use{Kind: inventory.UsesType, Name: query.Get(string(inventory.UsesType))}
	default:
		return nil
	}
}
