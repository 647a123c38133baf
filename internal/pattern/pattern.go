// Package pattern matches workspaces by glob.
package pattern

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/statemill/statemill/pkg/events"
)

// Pattern is a glob over org/name, such as acme/prod-*. With no slash it names organisations, so
// acme means acme/*, and * means every workspace.
type Pattern string

// Parse checks a pattern.
func Parse(text string) (Pattern, error) {
	org, name, slashed := strings.Cut(text, "/")
	if _, err := path.Match(text, ""); err != nil || org == "" || slashed && name == "" || strings.Contains(name, "/") {
		return "", fmt.Errorf("%.200q is not a workspace pattern such as acme/prod-*", text)
	}
	return Pattern(text), nil
}

// UnmarshalText is Parse.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = Parse(string(text))
	return err
}

// Match reports whether the pattern covers a workspace.
func (p Pattern) Match(ws events.Workspace) bool {
	name := ws.Org
	if strings.Contains(string(p), "/") {
		name = ws.String()
	}
	matched, _ := path.Match(string(p), name)
	return matched
}

// Set covers what any of its patterns does.
type Set []Pattern

// Match reports whether the set covers a workspace.
func (s Set) Match(ws events.Workspace) bool {
	return slices.ContainsFunc(s, func(p Pattern) bool { return p.Match(ws) })
}

// MatchesAll reports whether the pattern covers every workspace that there can be.
func (p Pattern) MatchesAll() bool { return p == "*" || p == "*/*" }

// AnyCase returns the pattern that matches a name, or an organisation's name, however it is capitalised.
func AnyCase(name string) Pattern {
	var glob strings.Builder
	for _, r := range name {
		if lower, upper := unicode.ToLower(r), unicode.ToUpper(r); lower != upper {
			fmt.Fprintf(&glob, "[%c%c]", lower, upper)
		} else {
			glob.WriteRune(r)
		}
	}
	return Pattern(glob.String())
}
