// Package events defines the events that programs send to statemill and receive from it.
//
// A producer sends a [Persist] event for each new state, over NATS or HTTP. statemill announces
// each result with a [Rendered] event. Delivery is at least once in both directions.
package events

import (
	"fmt"
	"strings"
)

const maxNameLength = 90

// Workspace names a workspace as the platform does. Its text form is org/name.
type Workspace struct {
	Org  string
	Name string
}

// ParseWorkspace reads org/name. Each part has 1 to 90 letters, digits, hyphens and underscores,
// which makes it safe in a subject, a path and a URL.
func ParseWorkspace(text string) (Workspace, error) {
	org, name, _ := strings.Cut(text, "/")
	if !validName(org) || !validName(name) {
		return Workspace{}, fmt.Errorf("%.200q is not a workspace: want org/name, each of 1 to %d letters, digits, - and _", text, maxNameLength)
	}
	return Workspace{Org: org, Name: name}, nil
}

func validName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	return name != "" && len(name) <= maxNameLength && strings.Trim(name, allowed) == ""
}

func (w Workspace) String() string { return w.Org + "/" + w.Name }

// MarshalText returns org/name, or an error if ParseWorkspace would refuse it.
func (w Workspace) MarshalText() ([]byte, error) {
	_, err := ParseWorkspace(w.String())
	return []byte(w.String()), err
}

// UnmarshalText is ParseWorkspace.
func (w *Workspace) UnmarshalText(text []byte) (err error) {
	*w, err = ParseWorkspace(string(text))
	return err
}

func (w Workspace) subject(kind string) string {
	return "statemill." + kind + "." + w.Org + "." + w.Name
}
