package schemafetch

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Rule is a glob over provider addresses: NAMESPACE[/NAME] on the two public registries, or
// HOST[/NAMESPACE[/NAME]]. A first part with a dot or a port is a host. A lone * covers every provider.
type Rule struct{ globs []string }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) error {
	glob := strings.ToLower(strings.TrimSpace(string(text)))
	parts := strings.Split(glob, "/")
	if _, err := path.Match(glob, ""); err != nil || len(parts) > 3 || slices.Contains(parts, "") {
		return fmt.Errorf("%.200q is not a pattern such as acme/* or registry.example.com/acme/*", text)
	}
	if len(parts) == 3 || glob == "*" || strings.ContainsAny(parts[0], ".:") {
		r.globs = []string{glob + strings.Repeat("/*", 3-len(parts))}
		return nil
	}
	*r = onPublicRegistries(glob + strings.Repeat("/*", 2-len(parts)))
	return nil
}

// Allow lists the providers that may run.
type Allow []Rule

// DefaultAllow covers HashiCorp's own providers.
func DefaultAllow() Allow { return Allow{onPublicRegistries("hashicorp/*")} }

func onPublicRegistries(glob string) Rule {
	return Rule{[]string{"registry.terraform.io/" + glob, "registry.opentofu.org/" + glob}}
}

// Covers reports whether any rule matches a provider's full address.
func (a Allow) Covers(provider string) bool {
	matches := func(glob string) bool {
		matched, _ := path.Match(glob, provider)
		return matched
	}
	return slices.ContainsFunc(a, func(r Rule) bool { return slices.ContainsFunc(r.globs, matches) })
}
