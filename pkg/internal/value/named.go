package value

import (
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// MarkNamed marks the values of an instance that are under a name such as DB_PASSWORD: that of an attribute, a map's
// key, or the name in a name/value pair. If c is not nil, the values are added to it.
func (t *Tree) MarkNamed(resourceType string, c *secrets.Collector) {
	m := nameMarker{t, resourceType, c}
	m.mark(&t.nodes[0], naming{})
}

// MarkNamedOutput is MarkNamed for an output, whose own name counts too.
func (t *Tree) MarkNamedOutput(name string, c *secrets.Collector) {
	m := nameMarker{t, "", c}
	m.mark(&t.nodes[0], naming{name: secrets.Classify(name), typeFromState: true})
}

type nameMarker struct {
	*Tree
	resourceType string
	found        *secrets.Collector
}

// naming is what a value is called.
type naming struct {
	name secrets.Name
	// attribute is the name, if a schema gave it.
	attribute     string
	typeFromState bool
}

func (m *nameMarker) mark(n *node, as naming) {
	as.typeFromState = as.typeFromState || n.dynamic
	switch {
	case n.marked:
	case n.kind == schema.Object || n.kind == schema.Map:
		m.markMembers(n, as)
	case n.isContainer():
		for element := range m.elements(n) {
			m.mark(element, as)
		}
	case as.name == secrets.OrdinaryName:
	case n.kind != schema.String && (n.kind != schema.Number || as.attribute != ""):
		// A provider's numbers, like all booleans, are settings.
	case as.name.Hides(m.unquote(n)):
		n.mark(secrets.SecretName)
		if text := m.unquote(n); m.found != nil && as.name.Spreads(text) {
			m.found.Add(text)
		}
	}
}

// markMembers passes the name of the whole to a member called "value", as it does the name in a pair.
func (m *nameMarker) markMembers(n *node, whole naming) {
	var pairValue *node
	pair := naming{name: whole.name, typeFromState: whole.typeFromState}
	pairNames, position := make([]*node, 0, 4), -1
	for child := range m.elements(n) {
		position++
		if child.count == 0 && len(child.text) == 0 {
			continue
		}
		role, as := m.member(n, position, whole)
		switch {
		case role == secrets.PairValue && pairValue == nil:
			pairValue, pair.name = child, max(pair.name, as.name)
			continue
		case role == secrets.PairName && child.kind == schema.String:
			pairNames = append(pairNames, child)
		}
		if as.name != secrets.OrdinaryName || child.count > 0 {
			m.mark(child, as)
		}
	}
	if pairValue == nil {
		return
	}
	for _, name := range pairNames {
		pair.name = max(pair.name, secrets.Classify(name.text))
	}
	m.mark(pairValue, pair)
}

// member reads the name of an object's attribute or of a map's element.
func (m *nameMarker) member(n *node, position int, whole naming) (secrets.PairRole, naming) {
	as := naming{typeFromState: whole.typeFromState}
	if n.kind == schema.Map {
		key := m.children(n)[2*position].text
		as.name = secrets.Classify(key)
		if whole.attribute != "" && !whole.typeFromState {
			// A provider's map of credentials has keys that say nothing, and may have a user's name among its values.
			as.name = max(as.name, min(whole.name, secrets.NameOfSecretOrSetting))
		}
		return secrets.RoleInPair(key), as
	}
	f := &n.typ.Fields[position]
	if whole.typeFromState {
		as.name = secrets.Classify(f.Name)
	} else {
		as.name, as.attribute = f.Naming.In(m.resourceType, whole.attribute), f.Name
	}
	return secrets.RoleInPair(f.Name), as
}
