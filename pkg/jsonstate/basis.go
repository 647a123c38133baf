package jsonstate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/statemill/statemill/pkg/internal/schema"
)

// Basis is what one provider's part of a result depends on. It can be stored, to learn later and
// without the state whether other schemas would give another document, other marks or another fidelity.
type Basis struct {
	Provider string `json:"provider"`
	// Pins has those of the providers with its short name.
	Pins map[string]string `json:"pins,omitempty"`
	// Unqualified is as in [ProviderReport].
	Unqualified bool `json:"unqualified,omitempty"`
	// Exact is set if the pinned release fits every instance. The others then matter only for their sensitive names.
	Exact bool `json:"exact,omitempty"`
	// Types names the schemas that the state uses: TYPE, data.TYPE or identity.TYPE.
	Types []string `json:"types"`
	// Digest covers those schemas in all of the provider's releases.
	Digest string `json:"digest"`
}

// Pinned returns the version that a pin names, or "".
func (b Basis) Pinned() string { return b.Pins[b.Provider] }

var rolePrefixes = map[schema.Role]string{schema.Data: "data.", schema.Identity: "identity."}

func parseName(text string) schema.Name {
	for role, prefix := range rolePrefixes {
		if rest, found := strings.CutPrefix(text, prefix); found {
			return schema.Name{Role: role, Type: rest}
		}
	}
	return schema.Name{Role: schema.Managed, Type: text}
}

// Bases returns one for each provider, sorted by address.
func (s *State) Bases(ctx context.Context) ([]Basis, error) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	var bases []Basis
	for _, p := range s.job.providers {
		b, forms, err := p.basis(ctx)
		// choosePinned has removed from the groups the instances that it fits.
		b.Exact = !slices.ContainsFunc(p.groups, func(g *group) bool { return len(g.instances) > 0 })
		if err == nil && b.Exact {
			b.Digest, err = p.exactDigest(ctx, forms, b.Types)
		}
		if err != nil {
			return nil, err
		}
		bases = append(bases, b)
	}
	return bases, nil
}

// Holds reports whether schemas are sure to give the same result. The releases that a report names may still differ.
func (b Basis) Holds(ctx context.Context, schemas Schemas) (bool, error) {
	p, forms, err := b.lookUp(ctx, schemas)
	if err != nil || !b.Exact {
		return err == nil && p.digest(forms) == b.Digest, err
	}
	digest, err := p.exactDigest(ctx, forms, b.Types)
	return err == nil && digest == b.Digest, err
}

func (b Basis) lookUp(ctx context.Context, schemas Schemas) (_ *provider, forms []string, _ error) {
	releases, err := schemas.Releases(ctx, path.Base(b.Provider))
	if err != nil {
		return nil, nil, err
	}
	p := newProvider(b.Provider, b.Pinned(), releases)
	p.unqualified = b.Unqualified
	forms, err = p.forms(ctx, b.Types)
	return p, forms, err
}

func (p *provider) basis(ctx context.Context) (_ Basis, forms []string, _ error) {
	var types []string
	for _, g := range p.groups {
		types = append(types, rolePrefixes[g.name.Role]+g.name.Type)
		if g.identities && g.name.Role == schema.Managed {
			types = append(types, rolePrefixes[schema.Identity]+g.name.Type)
		}
	}
	slices.Sort(types)
	forms, err := p.forms(ctx, types)
	if err != nil {
		return Basis{}, nil, err
	}
	return Basis{Provider: p.address, Pins: p.namesakePins, Unqualified: p.unqualified, Types: types, Digest: p.digest(forms)}, forms, nil
}

// forms returns each release's form, which is a digest of its schemas for some types. A state that has only those
// types cannot tell releases of one form apart. The built-in release never changes, and its form is empty.
func (p *provider) forms(ctx context.Context, types []string) ([]string, error) {
	names := make([]schema.Name, len(types))
	for n, text := range types {
		names[n] = parseName(text)
	}
	forms := make([]string, len(p.releases))
	var ids []byte
	for n, release := range p.releases {
		if p.builtin != nil && n == p.pinned {
			continue
		}
		ids = ids[:0]
		for _, name := range names {
			id, err := release.ID(ctx, name)
			if err != nil {
				return nil, err
			}
			ids = append(ids, id[:]...)
		}
		forms[n] = shortDigest(ids)
	}
	return forms, nil
}

// digest covers every form, because any may fit best. It also covers the order in which they first appear, because that breaks a tie.
func (p *provider) digest(forms []string) string {
	var distinct []string
	for _, form := range forms {
		if !slices.Contains(distinct, form) {
			distinct = append(distinct, form)
		}
	}
	return p.digestWithPin(forms, distinct)
}

// exactDigest covers the pinned form, and the sensitive names that redaction takes from all releases.
func (p *provider) exactDigest(ctx context.Context, forms, types []string) (string, error) {
	if p.builtin != nil {
		return p.digest(forms), nil // Which built-in schemas are used depends on the state.
	}
	var paths []string
	for _, text := range types {
		g := p.newGroup(parseName(text))
		if g.name.Role == schema.Identity {
			continue
		}
		names, err := p.sensitiveNames(ctx, g)
		if err != nil {
			return "", err
		}
		paths = appendSensitivePaths(paths, text, names)
	}
	slices.Sort(paths)
	return p.digestWithPin(forms, paths), nil
}

func appendSensitivePaths(paths []string, at string, names *schema.SensitiveNames) []string {
	if names == nil {
		return paths
	}
	if names.Sensitive {
		paths = append(paths, at)
	}
	for _, field := range names.Fields {
		paths = appendSensitivePaths(paths, at+strconv.Quote(field.Name), field)
	}
	return paths
}

func (p *provider) digestWithPin(forms, parts []string) string {
	if p.pinned >= 0 {
		parts = append(parts, "pinned:"+forms[p.pinned])
	}
	if p.unqualified {
		parts = append(parts, p.namesakes...)
	}
	return shortDigest([]byte(strings.Join(parts, " ")))
}

func shortDigest(data []byte) string { return fmt.Sprintf("%.12x", sha256.Sum256(data)) }
