package value

import (
	"cmp"
	"strconv"

	"github.com/statemill/statemill/pkg/internal/address"
	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// Redaction says what Redact looks for.
type Redaction struct {
	Search *secrets.Searcher
	// TypeFromState makes it search the names of attributes too. A schema's names are not secret, even
	// if someone's password is "password".
	TypeFromState bool
	// Record, if set, is told of each value that was not null before.
	Record func(path string, rule secrets.Rule)
	// RecordSecret, if set, is told of those that are not empty, and are not hidden only for lack of knowledge.
	// Certain, if set, judges copies for it. It does not know the strings that no schema describes.
	RecordSecret func(path string, rule secrets.Rule)
	Certain      *secrets.Searcher
	// MaskDocuments keeps a string of JSON that is not marked, and hides only its secret fields.
	MaskDocuments bool
}

// Redact nulls what is marked or undescribed. It also nulls and marks each string that contains a
// secret, and each map or object with a key that does. It returns the first rule that applied, or None.
func (t *Tree) Redact(r Redaction) secrets.Rule {
	t.markForms()
	return t.redact(&t.nodes[0], &r, r.TypeFromState, nil)
}

func (t *Tree) redact(n *node, r *Redaction, typeFromState bool, path []byte) (rule secrets.Rule) {
	typeFromState = typeFromState || n.dynamic
	switch {
	case n.marked:
		rule = n.rule
	case n.kind == stored:
		rule = secrets.Undescribed
	default:
		rule = t.findSecret(n, r.Search, typeFromState)
	}
	if rule != secrets.None {
		if r.Record != nil && n.kind != null {
			r.Record(string(path), rule)
		}
		if r.RecordSecret != nil {
			if held := t.heldSecret(n, rule, r, typeFromState); held != secrets.None {
				r.RecordSecret(string(path), held)
			}
		}
		if r.MaskDocuments && !n.marked && n.kind == schema.String && rule != secrets.Limit {
			if masked := r.Search.Mask(t.unquote(n)); masked != nil {
				n.text, n.form = scan.AppendEscaped(nil, masked), scan.EscapedString
				return rule
			}
		}
		*n = node{marked: true, rule: rule}
		return rule
	}
	position := 0
	for element := range t.elements(n) {
		next := path
		if element.kind != null && (r.Record != nil || r.RecordSecret != nil) {
			next = t.appendStep(path, n, position)
		}
		if element.kind != null {
			rule = cmp.Or(rule, t.redact(element, r, typeFromState, next))
		}
		position++
	}
	return rule
}

func (t *Tree) appendStep(path []byte, n *node, position int) []byte {
	switch n.kind {
	case schema.Object:
		return address.AppendAttribute(path, n.typ.Fields[position].Name)
	case schema.Map:
		return address.AppendAttribute(path, string(t.unquote(&t.children(n)[2*position])))
	default:
		return append(strconv.AppendInt(append(path, '['), int64(position), 10), ']')
	}
}

// findSecret examines a string, or a container's keys.
func (t *Tree) findSecret(n *node, search *secrets.Searcher, typeFromState bool) (rule secrets.Rule) {
	children := t.children(n)
	switch n.kind {
	case schema.String:
		return search.Check(t.unquote(n))
	case schema.Map:
		for i := 0; i < len(children) && rule == secrets.None; i += 2 {
			rule = search.Check(t.unquote(&children[i]))
		}
	case schema.Object:
		for i := 0; i < len(children) && rule == secrets.None; i++ {
			if typeFromState || children[i].undescribed {
				rule = search.Check([]byte(n.typ.Fields[i].Name))
			}
		}
	default:
	}
	return rule
}
