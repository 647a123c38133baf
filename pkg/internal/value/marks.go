package value

import (
	"bytes"
	"cmp"
	"iter"
	"slices"
	"sort"
	"strconv"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// Sensitivity lists the sources that declare parts of a value sensitive.
type Sensitivity struct {
	// Types are schemas. They need not be the one that the value was decoded with.
	Types []*schema.Type
	// Paths is the state's sensitive_attributes.
	Paths scan.Value
	// Thorough also marks what is declared sensitive but that Terraform fails to mark, such as an
	// attribute beneath a dynamic map block. Redaction needs it.
	Thorough bool
}

// None reports whether nothing is declared sensitive.
func (s Sensitivity) None() bool {
	return s.Paths.Len() == 0 && !slices.ContainsFunc(s.Types, func(t *schema.Type) bool { return t.HasSensitive })
}

// Mark marks sensitive values, values that did not fit, and each set that contains either.
func (t *Tree) Mark(s Sensitivity) {
	if t.nodes[0].kind != null && (t.fit.Mismatches > 0 || !s.None()) {
		t.markSensitive(s)
		t.propagateMarks(&t.nodes[0])
	}
}

func (t *Tree) markSensitive(s Sensitivity) {
	m := marker{Tree: t, thorough: s.Thorough, rule: secrets.State}
	for _, typ := range s.Types {
		m.byType(&t.nodes[0], typ)
	}
	m.byPaths(s.Paths)
}

// mark keeps the first rule that applies.
func (n *node) mark(rule secrets.Rule) {
	if !n.marked {
		n.marked, n.rule = true, rule
	}
}

func (m *marker) byPaths(paths scan.Value) {
	for path := range paths.Elements() {
		n := &m.nodes[0]
		for step := range path.Elements() {
			n = m.follow(n, step)
			if n == nil || n.marked {
				break
			}
		}
		if n != nil {
			n.mark(m.rule)
		}
	}
}

// propagateMarks marks values that did not fit, and returns the rule of anything in n that is marked. An
// element of a set has no path of its own, so its mark moves to the set.
func (t *Tree) propagateMarks(n *node) (found secrets.Rule) {
	if n.kind == stored {
		n.mark(secrets.Undescribed)
	}
	if n.marked {
		return n.rule
	}
	children := t.children(n)
	for i := range children {
		found = cmp.Or(found, t.propagateMarks(&children[i]))
	}
	if found != secrets.None && n.kind == schema.Set {
		n.mark(found)
	}
	return found
}

// elements yields a container's children, without the keys of a map.
func (t *Tree) elements(n *node) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		step := 1
		if n.kind == schema.Map {
			step = 2
		}
		for i := step - 1; i < n.count && yield(&t.nodes[n.first+i]); i += step {
		}
	}
}

// childNamed returns an object's attribute or a map's element, or nil.
func (t *Tree) childNamed(n *node, name []byte) *node {
	children := t.children(n)
	switch n.kind {
	case schema.Object:
		if i := n.typ.Find(name); i >= 0 {
			return &children[i]
		}
	case schema.Map:
		i, found := sort.Find(len(children)/2, func(i int) int {
			return bytes.Compare(name, t.unquote(&children[2*i]))
		})
		if found {
			return &children[2*i+1]
		}
	default:
	}
	return nil
}

type marker struct {
	*Tree
	thorough bool
	// rule is the one for paths.
	rule secrets.Rule
	// members indexes each set that a path leads into, so that many paths cost no more than one walk.
	members map[*node]map[string]*node
}

func (m *marker) byType(n *node, typ *schema.Type) {
	if !typ.HasSensitive || !n.isContainer() {
		return
	}
	if typ.Elem != nil {
		// A dynamic map block is stored as an object, and Terraform's marks miss its elements.
		if n.kind != schema.Object || typ.Kind != schema.Dynamic || m.thorough {
			for element := range m.elements(n) {
				m.byType(element, typ.Elem)
			}
		}
		return
	}
	for i := range typ.Fields {
		f := &typ.Fields[i]
		if !f.Sensitive && !f.Type.HasSensitive {
			continue
		}
		var child *node
		if n.typ == typ {
			child = &m.children(n)[i]
		} else {
			child = m.childNamed(n, []byte(f.Name))
		}
		if child == nil {
			continue
		}
		if f.Sensitive {
			child.mark(secrets.Schema)
		}
		m.byType(child, f.Type)
	}
}

// follow returns the node that one step of a path leads to, or nil.
func (m *marker) follow(n *node, step scan.Value) *node {
	if string(step.Get("type").Bytes()) == "get_attr" {
		if n.kind != schema.Object && !m.thorough {
			return nil
		}
		return m.findChild(n, step.Get("value").Bytes())
	}
	if m.keys == nil {
		m.keys = &Tree{}
	}
	fit := m.keys.Decode(Input{JSON: step.Get("value")}, schema.Leaf(schema.Dynamic))
	if fit.Mismatches > 0 {
		// The key cannot be read, so the whole container is marked.
		n.mark(m.rule)
		return n
	}
	key := &m.keys.nodes[0]
	switch {
	case n.kind == schema.Set:
		return m.setElement(n, key)
	case key.kind == schema.String && (n.kind == schema.Map || m.thorough):
		return m.findChild(n, m.keys.unquote(key))
	case key.kind == schema.Number && (n.kind == schema.List || n.kind == schema.Tuple || m.thorough):
		return m.findChild(n, key.text)
	default:
		return nil
	}
}

// findChild finds a child by its name, key or position, whichever the node has.
func (m *marker) findChild(n *node, name []byte) *node {
	if n.kind != schema.List && n.kind != schema.Tuple {
		return m.childNamed(n, name)
	}
	if i, err := strconv.Atoi(string(name)); err == nil && i >= 0 && i < n.count {
		return &m.children(n)[i]
	}
	return nil
}

// setElement finds the element of a set that equals a key.
func (m *marker) setElement(set, key *node) *node {
	index := m.members[set]
	if index == nil {
		index = make(map[string]*node, set.count)
		for element := range m.elements(set) {
			index[string(m.appendIdentity(nil, element))] = element
		}
		if m.members == nil {
			m.members = map[*node]map[string]*node{}
		}
		m.members[set] = index
	}
	found := index[string(m.keys.appendIdentity(nil, key))]
	if found == nil && key.isContainer() && m.thorough {
		// Under another version's schema, the element may have gained nulls that the key lacks.
		set.mark(m.rule)
		return set
	}
	return found
}
