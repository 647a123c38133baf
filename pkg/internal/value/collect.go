package value

import (
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// eachString visits the strings in the value. rule is that of the mark at or above each, or None.
func (t *Tree) eachString(n *node, rule secrets.Rule, visit func(text []byte, rule secrets.Rule)) {
	rule = n.ruleBeneath(rule)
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

// Collection says what Collect gathers.
type Collection struct {
	Into   *secrets.Collector
	Search *secrets.Searcher
	// Output is the value's name, if it is an output.
	Output string
	// OnlyCertain leaves out what is marked only because no schema describes it.
	OnlyCertain bool
}

// Collect gathers every string at or beneath a mark, and the secrets that anyone would recognise in any string.
func (t *Tree) Collect(c Collection) {
	t.collectForms(c.Into)
	t.eachString(&t.nodes[0], secrets.None, func(text []byte, _ secrets.Rule) { c.Search.Recognize(text, c.Into) })
	t.collectMarked(&t.nodes[0], secrets.None, place{name: []byte(c.Output), general: c.Output != ""}, &c)
}

func (t *Tree) collectMarked(n *node, rule secrets.Rule, at place, c *Collection) {
	if rule = n.ruleBeneath(rule); n.isContainer() {
		position := 0
		for element := range t.elements(n) {
			if element.kind != null && (rule != secrets.None || t.hasMark(element)) {
				t.collectMarked(element, rule, t.placeOf(n, position, at), c)
			}
			position++
		}
		return
	}
	if rule == secrets.None || rule == secrets.SecretName || rule == secrets.Undescribed && c.OnlyCertain {
		return
	}
	t.eachString(n, rule, func(text []byte, _ secrets.Rule) {
		doubt, isRegion := t.doubtOf(text, at)
		if n.kind == stored {
			doubt = 0 // The names inside it have not been read.
		}
		if rule == secrets.State {
			doubt |= secrets.MayBePublic // Terraform also marks whatever is made from a public value that a provider marks.
		}
		if !isRegion {
			c.Into.Presume(text, doubt)
			secrets.AddNamedFields(text, c.Into)
		}
	})
}

func (t *Tree) hasMark(n *node) (found bool) {
	t.eachMarked(n, func(*node) { found = true })
	return found
}

// ruleBeneath returns the rule for a node and what is in it, given that of the mark above it. A schema's mark is the more certain.
func (n *node) ruleBeneath(above secrets.Rule) secrets.Rule {
	if n.marked && (above == secrets.None || above == secrets.State) {
		return n.rule
	}
	return above
}

// DocumentParts returns the fields of the marked strings that are JSON or YAML documents, apart from the instance's identifiers.
func (t *Tree) DocumentParts(identifiers func() []string) secrets.Parts {
	var parts secrets.PartsCollector
	t.eachMarked(&t.nodes[0], func(n *node) {
		t.eachString(n, secrets.None, func(text []byte, rule secrets.Rule) {
			if rule != secrets.Undescribed {
				parts.Add(text)
			}
		})
	})
	return parts.Parts(identifiers)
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
