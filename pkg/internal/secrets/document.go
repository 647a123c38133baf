package secrets

import (
	"bytes"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/statemill/statemill/pkg/internal/scan"
)

const (
	// maxYAML is small because the parser needs about fifty times a document's size.
	maxYAML = 1 << 20
	// maxNesting is how many documents may be inside one another's strings.
	maxNesting = 4
)

// AddNamedFields adds to c the fields of a marked JSON or YAML document that are named like secrets.
func AddNamedFields(document []byte, c *Collector) {
	eachField(document, 0, func(key, value []byte, _ bool) {
		if name := Classify(key); name.Hides(value) && name.Spreads(value) {
			c.Add(value)
		}
	})
}

// Parts is the fields of the marked documents in one instance. The zero value has none.
type Parts struct {
	set *Set
	// unknown is set if a document passes a limit, so that any string could be a part of it.
	unknown bool
}

// PartsCollector gathers Parts. The zero value is ready to use.
type PartsCollector struct {
	fields  Collector
	unknown bool
}

// Add records the fields of a marked string, if it is a JSON or YAML document.
func (p *PartsCollector) Add(document []byte) {
	withinLimits := eachField(document, 0, func(key, value []byte, isText bool) {
		if InsistsOnSecret(key, value) {
			p.fields.Add(value)
		} else if !IsRegion(value) {
			p.fields.Presume(value, MayIdentify)
		}
		if len(value) >= minLength || len(key) == 0 {
			return
		}
		// A short value can be looked for together with its name, as a copy in JSON would have them.
		member := append(scan.AppendQuoted(nil, key), ':')
		if isText {
			p.fields.Add(scan.AppendQuoted(member, value))
		} else {
			p.fields.Add(append(member, value...))
		}
	})
	p.unknown = p.unknown || !withinLimits
}

// Parts returns what was added, apart from the instance's own IDs. It calls identifiers only if it needs them.
func (p *PartsCollector) Parts(identifiers func() []string) Parts {
	if p.fields.doubts == nil {
		return Parts{unknown: p.unknown}
	}
	p.fields.Identify(identifiers()...)
	return Parts{p.fields.Set(), p.unknown}
}

// eachField visits the scalars of a document, and of the documents in its strings. An element of a
// list has the list's key. Other text has no fields.
func eachField(document []byte, nesting int, visit func(key, value []byte, isText bool)) (withinLimits bool) {
	withinLimits = true
	field := func(key, value []byte, isText bool) {
		visit(key, norm.NFC.Bytes(value), isText)
		withinLimits = eachField(value, nesting+1, visit) && withinLimits
	}
	trimmed := bytes.TrimLeft(document, "\ufeff \t\r\n")
	hasBracket := bytes.HasPrefix(trimmed, []byte("{")) || bytes.HasPrefix(trimmed, []byte("["))
	if !hasBracket && !bytes.Contains(document, []byte(": ")) && !bytes.Contains(document, []byte("- ")) {
		return true
	}
	if nesting == maxNesting {
		return false
	}
	if hasBracket {
		if root, err := scan.Parse(trimmed); err == nil {
			jsonFields(nil, root, field)
			return withinLimits
		}
	}
	if len(document) > maxYAML {
		return false
	}
	// A Node leaves aliases as they are, so a small document cannot expand into a large one.
	for decoder := yaml.NewDecoder(bytes.NewReader(document)); ; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			return withinLimits
		}
		if len(root.Content) > 0 && root.Content[0].Kind != yaml.ScalarNode {
			yamlFields(nil, &root, field)
		}
	}
}

func jsonFields(key []byte, v scan.Value, visit func(key, value []byte, isText bool)) {
	for element := range v.Elements() {
		jsonFields(key, element, visit)
	}
	for name, member := range v.Members() {
		jsonFields(name.Bytes(), member, visit)
	}
	if v.Kind().IsString() {
		visit(key, v.Bytes(), true)
	} else if v.Kind() == scan.Number {
		visit(key, v.Text(), false)
	}
}

func yamlFields(key []byte, n *yaml.Node, visit func(key, value []byte, isText bool)) {
	if tag := n.ShortTag(); n.Kind == yaml.ScalarNode && tag != "!!bool" && tag != "!!null" {
		visit(key, []byte(n.Value), tag != "!!int" && tag != "!!float")
	}
	for i, child := range n.Content {
		switch {
		case n.Kind != yaml.MappingNode:
			yamlFields(key, child, visit)
		case i%2 == 1:
			yamlFields([]byte(n.Content[i-1].Value), child, visit)
		}
	}
}
