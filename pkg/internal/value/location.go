package value

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// Location lists the settings of a backend that say where a state is. A setting in a block is written BLOCK.NAME.
type Location struct {
	Names []string
	// URLs are kept only if they have no user, query or fragment.
	URLs []string
}

// MarkAllBut marks what an attribute holds, apart from a location. Redact still examines what is left.
// search tells which of the rest are recognisable secrets, and not just unknown.
func (t *Tree) MarkAllBut(attribute string, keep Location, search *secrets.Searcher) {
	if n := t.attribute(attribute); n != nil {
		t.markAllBut(n, "", keep, search)
	}
}

func (t *Tree) markAllBut(n *node, path string, keep Location, search *secrets.Searcher) {
	isBeneath := func(name string) bool { return strings.HasPrefix(name, path+".") }
	isBlock := path == "" || slices.ContainsFunc(keep.Names, isBeneath) || slices.ContainsFunc(keep.URLs, isBeneath)
	switch {
	case n.kind == null, n.marked:
	case n.kind == schema.String:
		if text := t.unquote(n); !slices.Contains(keep.Names, path) && (!slices.Contains(keep.URLs, path) || bytes.ContainsAny(text, "@?#;")) {
			n.mark(cmp.Or(search.Check(text), secrets.RemoteState))
		}
	case isBlock && (n.kind == schema.Object || n.kind == schema.Map):
		position := 0
		for element := range t.elements(n) {
			name := string(t.nameOf(n, position))
			if path != "" {
				name = path + "." + name
			}
			t.markAllBut(element, cmp.Or(name, "."), keep, search)
			position++
		}
	case isBlock && path != "" && n.isContainer():
		// Older configurations write a block as a list of one.
		for element := range t.elements(n) {
			t.markAllBut(element, path, keep, search)
		}
	default:
		rule := secrets.None
		t.eachString(n, secrets.None, func(text []byte, marked secrets.Rule) { rule = cmp.Or(rule, marked, search.Check(text)) })
		n.mark(cmp.Or(rule, secrets.RemoteState))
	}
}
