package value

import (
	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// heldSecret returns the rule by which a value that is being hidden is a secret. It is None if the value
// is empty, or is hidden only for lack of knowledge.
func (t *Tree) heldSecret(n *node, rule secrets.Rule, r *Redaction, typeFromState bool) secrets.Rule {
	if (rule == secrets.Copy || rule == secrets.EncodedCopy) && r.Certain != nil {
		rule = t.findSecret(n, r.Certain, typeFromState)
	}
	if n.marked && n.kind == schema.Set {
		// A set takes the mark of anything in it, also of an attribute that is null.
		held, inherited := secrets.None, false
		for element := range t.elements(n) {
			t.eachMarked(element, func(marked *node) {
				if inherited = true; held == secrets.None {
					held = t.heldSecret(marked, marked.rule, r, typeFromState)
				}
			})
		}
		if inherited {
			return held
		}
	}
	if rule == secrets.Undescribed || rule == secrets.RemoteState || rule == secrets.Limit || n.marked && t.isEmpty(n) {
		return secrets.None
	}
	return rule
}

func (t *Tree) isEmpty(n *node) bool {
	if n.kind == stored {
		text := string(n.text)
		return text == "null" || text == `""` || text == "[]" || text == "{}"
	}
	for element := range t.elements(n) {
		if !t.isEmpty(element) {
			return false
		}
	}
	return n.count > 0 || len(n.text) == 0
}
