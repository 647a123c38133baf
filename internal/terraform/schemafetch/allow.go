package schemafetch

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Rule is a glob over provider addresses: NAMESPACE[/NAME] on the two public registries, or
// HOST[/NAMESPACE[/NAME]]. A first part with a dot or a port is a host. A lone * covers every provider.
type Rule string

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *Rule) UnmarshalText(text []byte) error {
	glob := strings.ToLower(strings.TrimSpace(string(text)))
	parts := strings.Split(glob, "/")
	if _, err := path.Match(glob, ""); err != nil || len(parts) > 3 || slices.Contains(parts, "") {
		return fmt.Errorf("%.200q is not a pattern such as acme/* or registry.example.com/acme/*", text)
	}
	length := 2
	if len(parts) == 3 || glob == "*" || strings.ContainsAny(parts[0], ".:") {
		length = 3
	}
	*r = Rule(glob + strings.Repeat("/*", length-len(parts)))
	return nil
}

// Allow lists the providers that may run.
type Allow []Rule

// DefaultAllow covers HashiCorp's own providers.
func DefaultAllow() Allow { return Allow{"hashicorp/*"} }

// Covers reports whether any rule matches a provider's full address.
func (a Allow) Covers(provider string) bool {
	host, name, _ := strings.Cut(provider, "/")
	return slices.ContainsFunc(a, func(r Rule) bool {
		withHost, _ := path.Match(string(r), provider)
		withoutHost, _ := path.Match(string(r), name)
		return withHost || withoutHost && (host == "registry.terraform.io" || host == "registry.opentofu.org")
	})
}
