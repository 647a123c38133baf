package schemafetch

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Rule is a glob over provider addresses: NAMESPACE[/NAME] on the two public registries, or
// HOST[/NAMESPACE[/NAME]]. A host is told by its dot or its port. A lone * covers every provider.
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

// Allow covers what any of its rules does.
type Allow []Rule

// DefaultAllow covers HashiCorp's own providers.
func DefaultAllow() Allow { return Allow{onPublicRegistries("hashicorp/*")} }

func onPublicRegistries(glob string) Rule {
	return Rule{[]string{"registry.terraform.io/" + glob, "registry.opentofu.org/" + glob}}
}

// Covers takes a full address.
func (a Allow) Covers(provider string) bool {
	for _, rule := range a {
		for _, glob := range rule.globs {
			if matched, _ := path.Match(glob, provider); matched {
				return true
			}
		}
	}
	return false
}
