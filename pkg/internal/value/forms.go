package value

import (
	"bytes"

	"github.com/statemill/statemill/pkg/internal/schema"
	"github.com/statemill/statemill/pkg/internal/secrets"
)

// visitSecret is told of a value that its neighbours show to be a secret, and of what to look for elsewhere, if anything.
type visitSecret func(n *node, rule secrets.Rule, secret []byte)

// markForms marks the values that are secrets by their place: after a secret's flag in a list, in an
// Authorization header, or in the data of a Kubernetes Secret.
func (t *Tree) markForms() {
	t.eachForm(&t.nodes[0], func(n *node, rule secrets.Rule, _ []byte) { n.mark(rule) })
}

// collectForms adds to c the secrets in the values that markForms marks.
func (t *Tree) collectForms(c *secrets.Collector) {
	t.eachForm(&t.nodes[0], func(_ *node, rule secrets.Rule, secret []byte) { c.AddRecognized(rule, secret) })
}

// CollectKeyID tells c of an instance's ID, which may be that of an access key.
func (t *Tree) CollectKeyID(c *secrets.Collector) {
	if id := t.attribute("id"); id != nil && id.kind == schema.String {
		c.AddOwnID(t.unquote(id))
	}
}

func (t *Tree) eachForm(n *node, visit visitSecret) {
	children := t.children(n)
	hasFlag := false
	for i := range children {
		child := &children[i]
		if child.count > 0 {
			t.eachForm(child, visit)
		} else if len(child.text) == 0 {
			continue
		}
		switch {
		case n.kind != schema.Object && n.kind != schema.Map:
			hasFlag = hasFlag || child.kind == schema.String && child.text[0] == '-'
		case n.kind == schema.Map && i%2 == 0:
		case n.kind == schema.Map && secrets.IsAuthorization(children[i-1].text), n.kind == schema.Object && secrets.IsAuthorization(n.typ.Fields[i].Name):
			t.eachCredential(child, visit)
		case string(child.text) == "Secret" && child == t.childNamed(n, []byte("kind")):
			t.eachManifestValue(n, visit)
		case string(child.text) == "SecretList" && child == t.childNamed(n, []byte("kind")):
			if items := t.childNamed(n, []byte("items")); items != nil {
				for item := range t.elements(items) {
					t.eachManifestValue(item, visit)
				}
			}
		case secrets.IsAuthorization(child.text) && secrets.IsHeaderName(t.key(n, i)):
			t.eachHeaderValue(n, visit)
		}
	}
	if hasFlag {
		t.eachArgument(n, visit)
	}
}

// key returns a copy of the name of a child of an object or a map.
func (t *Tree) key(n *node, i int) []byte {
	if n.kind == schema.Map {
		return bytes.Clone(t.unquote(&t.children(n)[i-1]))
	}
	return []byte(n.typ.Fields[i].Name)
}

func (t *Tree) eachMemberOf(n *node, visit func(key []byte, value *node)) {
	for i := range n.count {
		if n.kind == schema.Object || n.kind == schema.Map && i%2 == 1 {
			visit(t.key(n, i), &t.children(n)[i])
		}
	}
}

func (t *Tree) eachHeaderValue(n *node, visit visitSecret) {
	t.eachMemberOf(n, func(key []byte, value *node) {
		if secrets.IsHeaderValue(key) {
			t.eachCredential(value, visit)
		}
	})
}

// eachCredential takes a header's value, or a list of them.
func (t *Tree) eachCredential(n *node, visit visitSecret) {
	switch n.kind {
	case schema.String:
		if secret := secrets.Credential(t.unquote(n)); secret != nil {
			visit(n, secrets.Authorization, secret)
		}
	case schema.Object, schema.Map:
		t.eachHeaderValue(n, visit)
	default:
		for element := range t.elements(n) {
			t.eachCredential(element, visit)
		}
	}
}

func (t *Tree) eachArgument(list *node, visit visitSecret) {
	var command secrets.Command
	for element := range t.elements(list) {
		var argument []byte
		if element.kind == schema.String || element.kind == schema.Number {
			argument = t.unquote(element)
		}
		if secret, hides := command.Next(argument); hides {
			visit(element, secrets.Argument, secret)
		}
	}
}

func (t *Tree) eachManifestValue(manifest *node, visit visitSecret) {
	for _, dataKey := range secrets.ManifestDataKeys {
		data := t.childNamed(manifest, []byte(dataKey))
		if data == nil || data.kind == null {
			continue
		}
		if data.kind != schema.Object && data.kind != schema.Map {
			visit(data, secrets.KubernetesSecret, nil)
		}
		t.eachMemberOf(data, func(key []byte, value *node) {
			switch value.kind {
			case null:
			case schema.String:
				visit(value, secrets.KubernetesSecret, secrets.ManifestSecret(dataKey, key, t.unquote(value)))
			default:
				visit(value, secrets.KubernetesSecret, nil)
			}
		})
	}
}
