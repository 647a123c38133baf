package value

import (
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// eachString visits the strings in the value. rule is that of the mark at or above each, or None.
func (t *Tree) eachString(n *node, rule secrets.Rule, visit func(text []byte, rule secrets.Rule)) {
	// A schema's mark is the more certain.
	if n.marked && (rule == secrets.None || rule == secrets.State) {
		rule = n.rule
	}
	switch {
	case n.isContainer():
		for element := range t.elements(n) {
			t.eachString(element, rule, visit)
		}
	case n.kind == schema.String:
		visit(t.unquote(n), rule)
	case n.kind == stored:
		// The text was written from a parsed value, so it parses.
		v, _ := scan.Parse(n.text)
		for s := range v.Strings() {
			visit(normalized(s), rule)
		}
	}
}

// Collect adds to c every string at or beneath a mark, and the secrets that anyone would recognise in any string.
func (t *Tree) Collect(c *secrets.Collector, search *secrets.Searcher) {
	t.eachString(&t.nodes[0], secrets.None, func(text []byte, rule secrets.Rule) {
		search.Recognize(text, c)
		switch rule {
		case secrets.None, secrets.SecretName:
			return
		case secrets.State:
			c.Presume(text) // Terraform also marks whatever is made from a public value that a provider marks.
		default:
			c.Add(text)
		}
		secrets.AddNamedFields(text, c)
	})
}

// DocumentParts returns the fields of the marked strings that are JSON or YAML documents.
func (t *Tree) DocumentParts() secrets.Parts {
	var parts secrets.PartsCollector
	t.eachMarked(&t.nodes[0], func(n *node) {
		t.eachString(n, secrets.None, func(text []byte, rule secrets.Rule) {
			if rule != secrets.Undescribed {
				parts.Add(text)
			}
		})
	})
	return parts.Parts()
}

func (t *Tree) eachMarked(n *node, visit func(*node)) {
	if n.marked {
		visit(n)
		return
	}
	children := t.children(n)
	for i := range children {
		if child := &children[i]; child.marked || child.count > 0 {
			t.eachMarked(child, visit)
		}
	}
}

// Strings returns an attribute's strings: its own text, or that of its elements.
func (t *Tree) Strings(attribute string) (all []string) {
	if n := t.attribute(attribute); n != nil {
		t.eachString(n, secrets.None, func(text []byte, _ secrets.Rule) { all = append(all, string(text)) })
	}
	return all
}

// Unmark removes an attribute's own mark.
func (t *Tree) Unmark(attribute string) {
	if n := t.attribute(attribute); n != nil {
		n.marked = false
	}
}
