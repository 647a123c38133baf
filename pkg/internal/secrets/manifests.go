package secrets

import (
	"bytes"
	"encoding/base64"

	"go.yaml.in/yaml/v3"
)

// ManifestDataKeys are the keys under which a Kubernetes Secret has its values.
var ManifestDataKeys = []string{"data", "stringData"}

// ManifestSecret returns what is looked for elsewhere of a value in a Kubernetes Secret, or nil. Such
// values are often settings, hosts and the names of other resources, and those are not looked for.
func ManifestSecret(dataKey string, key, value []byte) []byte {
	if dataKey == "data" {
		if decoded, err := base64.StdEncoding.AppendDecode(nil, value); err == nil {
			value = bytes.TrimSpace(decoded)
		}
	}
	if name := Classify(key); name.Hides(value) && name.Spreads(value) {
		return value
	}
	if !unlikeWords(value) || !upperSet.anyIn(value) && !alnumSet.allOf(value) || hasPrefix(value, "/") || bytes.ContainsAny(value, ":.\n") {
		return nil
	}
	return unlessPlaceholder(value)
}

// findManifests finds the Kubernetes Secrets that have data, in JSON or YAML. It returns false once found has.
//
// Other objects say "kind: Secret" to refer to one, so the text is parsed. If that does not explain
// every mention, as in a script or a template, the text is taken to hold a Secret.
func findManifests(text []byte, found func(Rule, []byte) bool) bool {
	unexplained := countSecretKinds(text)
	if unexplained == 0 || !hasDataKey(text) {
		return true
	}
	goOn := true
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); goOn && len(text) <= maxYAML; {
		var root yaml.Node
		if decoder.Decode(&root) != nil {
			break
		}
		unexplained -= eachManifestValue(&root, func(secret []byte) { goOn = goOn && found(KubernetesSecret, secret) })
	}
	return goOn && (unexplained <= 0 || found(KubernetesSecret, nil))
}

func countSecretKinds(text []byte) (count int) {
	const quotes, space = `"'`, " \t\r\n"
	for {
		head, rest, found := bytes.Cut(text, []byte("Secret"))
		if !found {
			return count
		}
		text = bytes.TrimPrefix(rest, []byte("List"))
		head = bytes.TrimRight(head, quotes+space)
		key := bytes.TrimRight(head, ":=")
		if len(key) < len(head) && bytes.HasSuffix(bytes.TrimRight(key, quotes+space), []byte("kind")) && (len(text) == 0 || !alnumSet[text[0]]) {
			count++
		}
	}
}

func hasDataKey(text []byte) bool {
	for _, key := range ManifestDataKeys {
		for _, rest, found := bytes.Cut(text, []byte(key)); found; _, rest, found = bytes.Cut(rest, []byte(key)) {
			next := bytes.TrimLeft(rest, `"' `)
			if startsWord(text, len(text)-len(rest)-len(key)) && (hasPrefix(next, ":") || hasPrefix(next, "=")) {
				return true
			}
		}
	}
	return false
}

// eachManifestValue visits the values of the Secrets in a document, and returns the number of objects of that kind.
func eachManifestValue(n *yaml.Node, visit func(secret []byte)) (count int) {
	for _, child := range n.Content {
		count += eachManifestValue(child, visit)
	}
	if kind := yamlMember(n, "kind"); kind == nil || kind.Value != "Secret" {
		return count
	}
	if yamlMember(n, "<<") != nil {
		visit(nil) // The data may be merged in from elsewhere.
	}
	for _, dataKey := range ManifestDataKeys {
		data := yamlMember(n, dataKey)
		switch {
		case data == nil || data.ShortTag() == "!!null":
		case data.Kind != yaml.MappingNode:
			visit(nil)
		default:
			for i := 0; i+1 < len(data.Content); i += 2 {
				if value := data.Content[i+1]; value.ShortTag() != "!!null" {
					visit(ManifestSecret(dataKey, []byte(data.Content[i].Value), []byte(value.Value)))
				}
			}
		}
	}
	return count + 1
}

func yamlMember(n *yaml.Node, key string) *yaml.Node {
	for i := 0; n.Kind == yaml.MappingNode && i+1 < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return n.Content[i+1]
		}
	}
	return nil
}
