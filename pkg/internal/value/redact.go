package value

import (
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// MarkAll marks the whole value.
func (t *Tree) MarkAll() { t.nodes[0].marked = true }

// Collect adds every string at or beneath a mark to the secrets.
func (t *Tree) Collect(c *secrets.Collector) { t.collect(&t.nodes[0], c, false) }

func (t *Tree) collect(n *node, c *secrets.Collector, marked bool) {
	marked = marked || n.marked
	switch {
	case n.isContainer():
		for element := range t.elements(n) {
			t.collect(element, c, marked)
		}
	case marked && n.kind == schema.String:
		c.Add(t.unquote(n))
	case marked && n.kind == stored:
		// The text was written from a parsed value, so it parses.
		v, _ := scan.Parse(n.text)
		for s := range v.Strings() {
			c.Add(normalized(s))
		}
	}
}

// Redact nulls what is marked or undescribed. It also nulls and marks each string that contains a
// secret, and each map or object with a key that does. It reports whether it nulled anything.
//
// Attribute names are searched only if the type came from the state. A schema's names are not
// secret, even if someone's password is "password".
func (t *Tree) Redact(known *secrets.Set, typeFromState bool) bool {
	return t.redact(&t.nodes[0], known, typeFromState)
}

func (t *Tree) redact(n *node, known *secrets.Set, typeFromState bool) bool {
	typeFromState = typeFromState || n.dynamic
	if n.marked || n.kind == stored || t.containsSecret(n, known, typeFromState) {
		*n = node{marked: true}
		return true
	}
	found := false
	for element := range t.elements(n) {
		found = t.redact(element, known, typeFromState) || found
	}
	return found
}

// containsSecret reports whether a string, or one of a container's keys, contains a secret.
func (t *Tree) containsSecret(n *node, known *secrets.Set, typeFromState bool) bool {
	children := t.children(n)
	switch n.kind {
	case schema.String:
		return known.In(t.unquote(n))
	case schema.Map:
		for i := 0; i < len(children); i += 2 {
			if t.containsSecret(&children[i], known, typeFromState) {
				return true
			}
		}
	case schema.Object:
		for i := range children {
			if (typeFromState || children[i].undescribed) && known.In([]byte(n.typ.Fields[i].Name)) {
				return true
			}
		}
	default:
	}
	return false
}
