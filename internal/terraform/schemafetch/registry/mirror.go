package registry

import (
	"context"
	"maps"
	"net/url"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"
)

// mirror is the Source that speaks Terraform's network mirror protocol, which has no signatures.
type mirror struct {
	client *client
	base   *url.URL
}

func (m *mirror) origin() string { return "mirror " + m.base.Host }

func (m *mirror) url(provider tfaddr.Provider, file string) *url.URL {
	return m.base.JoinPath(provider.Hostname.String(), provider.Namespace, provider.Type, file)
}

func (m *mirror) Versions(ctx context.Context, provider tfaddr.Provider) ([]string, error) {
	index, _, err := getJSON[struct{ Versions map[string]struct{} }](ctx, m.client, m.url(provider, "index.json"))
	return slices.Collect(maps.Keys(index.Versions)), notPublished(err, m.origin())
}

func (m *mirror) Locate(ctx context.Context, provider tfaddr.Provider, version string) (Package, error) {
	release, base, err := getJSON[struct {
		Archives map[string]struct {
			URL    string
			Hashes []string
		}
	}](ctx, m.client, m.url(provider, version+".json"))
	archive, found := release.Archives[Platform]
	if err == nil && !found {
		err = errNotFound
	}
	if err != nil {
		return Package{}, notPublished(err, m.origin())
	}
	u, err := resolve(base, archive.URL)
	return Package{Origin: m.origin(), Hashes: archive.Hashes, client: m.client, url: u}, err
}

// Qualify keeps the guess, because the protocol has no such lookup.
func (m *mirror) Qualify(_ context.Context, guess tfaddr.Provider) (tfaddr.Provider, error) {
	return guess, nil
}
