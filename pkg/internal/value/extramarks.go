package value

import (
	"bytes"
	"slices"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// The marks here are for redaction alone. Terraform has none of them.

// MarkAll marks the whole value.
func (t *Tree) MarkAll(rule secrets.Rule) { t.nodes[0].mark(rule) }

// MarkAttributes marks every attribute that is not null.
func (t *Tree) MarkAttributes(rule secrets.Rule) {
	for n := range t.elements(&t.nodes[0]) {
		if n.kind != null {
			n.mark(rule)
		}
	}
}

// MarkAttribute marks an attribute, unless it is null.
func (t *Tree) MarkAttribute(name string, rule secrets.Rule) {
	if n := t.attribute(name); n != nil && n.kind != null {
		n.mark(rule)
	}
}

// attribute returns the node at the end of a path of names, or nil.
func (t *Tree) attribute(names ...string) *node {
	n := &t.nodes[0]
	for _, name := range names {
		if n != nil {
			n = t.childNamed(n, []byte(name))
		}
	}
	return n
}

// MarkPaths marks the sensitive paths of another version of the instance.
func (t *Tree) MarkPaths(paths scan.Value) {
	m := marker{Tree: t, thorough: true, rule: secrets.OtherVersion}
	m.byPaths(paths)
}

// MarkSensitiveNames marks the values that are set, and that some version of the provider calls sensitive.
func (t *Tree) MarkSensitiveNames(names *schema.SensitiveNames) {
	if names != nil {
		t.markSensitiveNames(&t.nodes[0], names)
	}
}

func (t *Tree) markSensitiveNames(n *node, names *schema.SensitiveNames) {
	if names.Sensitive && (n.count > 0 || len(n.text) > 0) {
		n.mark(secrets.OtherSchema)
	}
	if n.marked || len(names.Fields) == 0 {
		return
	}
	if n.kind == schema.Object {
		for _, f := range names.Fields {
			if child := t.childNamed(n, []byte(f.Name)); child != nil {
				t.markSensitiveNames(child, f)
			}
		}
	}
	// A dynamic map block is stored as an object.
	if n.kind != schema.Object || n.dynamic {
		for element := range t.elements(n) {
			t.markSensitiveNames(element, names)
		}
	}
}

// RepeatMarks gives the value at one path of names the marks of the value at another, which it repeats.
func (t *Tree) RepeatMarks(from, to []string) {
	if original, repeated := t.attribute(from...), t.attribute(to...); original != nil && repeated != nil {
		t.repeatMarks(original, repeated)
	}
}

func (t *Tree) repeatMarks(from, to *node) {
	switch {
	case to.kind == null:
	case !from.marked && t.sameShape(from, to):
		for i := range from.count {
			t.repeatMarks(&t.children(from)[i], &t.children(to)[i])
		}
	default:
		// If the shapes differ, as after a failed apply, there is no telling where the secret is.
		t.eachMarked(from, func(*node) { to.mark(secrets.RepeatedInput) })
	}
}

func (t *Tree) sameShape(a, b *node) bool {
	if a.kind != b.kind || a.count != b.count {
		return false
	}
	if a.kind == schema.Object {
		return slices.EqualFunc(a.typ.Fields, b.typ.Fields, func(a, b schema.Field) bool { return a.Name == b.Name })
	}
	for i := 0; a.kind == schema.Map && i < a.count; i += 2 {
		if !bytes.Equal(t.children(a)[i].text, t.children(b)[i].text) {
			return false
		}
	}
	return true
}
