package value

import (
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// MarkNamed marks the values that are under a name such as DB_PASSWORD, in a map or a name/value pair.
// The name of a schema's attribute does not count, because the provider has said whether that is sensitive.
// output is the value's own name if it is an output. If c is not nil, the values are added to it.
func (t *Tree) MarkNamed(output string, c *secrets.Collector) {
	t.markNamed(&t.nodes[0], secrets.Classify(output), output != "", c)
}

func (t *Tree) markNamed(n *node, name secrets.Name, typeFromState bool, c *secrets.Collector) {
	typeFromState = typeFromState || n.dynamic
	switch {
	case n.marked:
	case n.kind == schema.Object || n.kind == schema.Map:
		t.markNamedMembers(n, name, typeFromState, c)
	case n.isContainer():
		for element := range t.elements(n) {
			t.markNamed(element, name, typeFromState, c)
		}
	case name == secrets.OrdinaryName, n.kind != schema.String && n.kind != schema.Number:
	case name.Hides(t.unquote(n)):
		n.mark(secrets.SecretName)
		if text := t.unquote(n); c != nil && name.Spreads(text) {
			c.Add(text)
		}
	}
}

// markNamedMembers passes the name of the whole to a member called "value", as it does the name in a pair.
func (t *Tree) markNamedMembers(n *node, pairName secrets.Name, typeFromState bool, c *secrets.Collector) {
	var pairValue *node
	pairNames, position := make([]*node, 0, 4), 0
	for child := range t.elements(n) {
		var role secrets.PairRole
		var name secrets.Name
		switch {
		case child.kind == null:
		case n.kind == schema.Map:
			key := t.children(n)[2*position].text
			role, name = secrets.RoleInPair(key), secrets.Classify(key)
		case typeFromState:
			key := n.typ.Fields[position].Name
			role, name = secrets.RoleInPair(key), secrets.Classify(key)
		default:
			role = secrets.RoleInPair(n.typ.Fields[position].Name)
		}
		position++
		switch {
		case role == secrets.PairValue && pairValue == nil:
			pairValue = child
		case role == secrets.PairName && child.kind == schema.String:
			pairNames = append(pairNames, child)
		case name != secrets.OrdinaryName || child.count > 0:
			t.markNamed(child, name, typeFromState, c)
		}
	}
	if pairValue == nil {
		return
	}
	for _, name := range pairNames {
		pairName = max(pairName, secrets.Classify(name.text))
	}
	t.markNamed(pairValue, pairName, typeFromState, c)
}
