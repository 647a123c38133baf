package schemafetch

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
)

// NewSource returns the mirror at a URL or in a folder or, for "", the registries. warn is told of
// any of Terraform's settings from which no token could be taken.
func NewSource(mirror string, warn func(error)) (registry.Source, error) {
	if mirror != "" && !strings.Contains(mirror, "://") {
		return folderMirror(mirror), nil
	}
	credentials, err := registry.Credentials()
	if err != nil {
		warn(err)
	}
	return registry.NewSource(http.DefaultTransport, credentials, mirror)
}

// folderMirror is a filesystem mirror or a plugin cache. It is listed at each call, so what is added to it is found.
type folderMirror string

func (m folderMirror) packages(provider tfaddr.Provider) (map[string]Package, error) {
	all, err := Scan(string(m))
	if err != nil {
		return nil, registry.UnreachableError{Err: fmt.Errorf("cannot read the mirror: %w", err)}
	}
	byVersion := map[string]Package{}
	for _, p := range all {
		if p.Provider == provider.String() {
			byVersion[p.Version] = p
		}
	}
	return byVersion, nil
}

func (m folderMirror) Versions(_ context.Context, provider tfaddr.Provider) (versions []string, _ error) {
	packages, err := m.packages(provider)
	for version := range packages {
		versions = append(versions, version)
	}
	return versions, err
}

func (m folderMirror) Locate(_ context.Context, provider tfaddr.Provider, version string) (registry.Package, error) {
	packages, err := m.packages(provider)
	p, found := packages[version]
	if !found && err == nil {
		err = fmt.Errorf("%w in the mirror's %s for %s", registry.ErrNotPublished, origin(string(m)), registry.Platform)
	}
	return registry.Package{Origin: p.Origin, Path: p.Path}, err
}

// Qualify keeps the guess, as a network mirror does.
func (folderMirror) Qualify(_ context.Context, guess tfaddr.Provider) (tfaddr.Provider, error) {
	return guess, nil
}
