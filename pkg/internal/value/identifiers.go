package value

import (
	"bytes"
	"strings"

	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// Unmarked returns an attribute's text, or "" if it is marked or is not a string.
func (t *Tree) Unmarked(attribute string) string {
	if n := t.attribute(attribute); n != nil && n.kind == schema.String && !n.marked && !t.nodes[0].marked {
		return string(t.unquote(n))
	}
	return ""
}

// HasSecretBesides reports whether a string that the provider marks is set, and is no part of an ID.
func (t *Tree) HasSecretBesides(id string) (found bool) {
	t.eachString(&t.nodes[0], secrets.None, func(text []byte, rule secrets.Rule) {
		found = found || rule == secrets.Schema && !strings.Contains(id, string(text))
	})
	return found
}

// place is where a string stands in a value.
type place struct {
	// name is that of the nearest attribute, key or output, or the name in a name/value pair.
	name []byte
	// general is set where authors keep settings of any kind: in an output, a map, a dynamic value, or a pair's value.
	// Elsewhere the attribute has one meaning, and so its mark is about that very string.
	general bool
}

// nameOf returns the name of an element of an object or a map.
func (t *Tree) nameOf(n *node, position int) []byte {
	if n.kind == schema.Map {
		return t.children(n)[2*position].text
	}
	return []byte(n.typ.Fields[position].Name)
}

// placeOf returns the place of a container's element, given that of the container.
func (t *Tree) placeOf(n *node, position int, outer place) place {
	if n.kind != schema.Object && n.kind != schema.Map {
		return outer
	}
	inner := place{name: t.nameOf(n, position), general: outer.general || n.kind == schema.Map || n.dynamic}
	if secrets.RoleInPair(inner.name) != secrets.PairValue && string(inner.name) != "plaintext_value" {
		return inner
	}
	inner.name = outer.name
	for _, attribute := range []string{"name", "key", "secret_name"} {
		if name := t.childNamed(n, []byte(attribute)); name != nil && name.kind == schema.String {
			inner.name, inner.general = name.text, true
		}
	}
	return inner
}

// doubtOf says whether a marked string may be only an ID, or is only a region.
func (t *Tree) doubtOf(text []byte, at place) (doubt secrets.Doubt, isRegion bool) {
	if secrets.InsistsOnSecret(at.name, text) {
		return 0, false
	}
	id := t.attribute("id")
	if isOwnID := id != nil && bytes.Equal(id.text, text); at.general && !isOwnID || secrets.IsPath(text) {
		doubt = secrets.MayIdentify
	}
	return doubt, secrets.IsRegion(text)
}
