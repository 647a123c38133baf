package value

import (
	"golang.org/x/text/unicode/norm"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

var trueText, falseText = []byte("true"), []byte("false")

// normalized returns a string's contents in NFC, as cty keeps all text.
func normalized(v scan.Value) []byte {
	if v.Kind() == scan.OtherString {
		return norm.NFC.Bytes(v.Bytes())
	}
	return v.Bytes()
}

// primitive decodes a string, number or bool, with the conversions that cty makes between them.
func (t *Tree) primitive(at int, v scan.Value, typ *schema.Type) {
	n := node{kind: typ.Kind, typ: typ, form: scan.PlainString, text: v.Text()}
	switch kind := v.Kind(); typ.Kind {
	case schema.String:
		if start := len(t.text); kind == scan.OtherString && !t.measuring {
			t.scratch = scan.AppendUnquoted(t.scratch[:0], n.text)
			t.text = scan.AppendEscaped(t.text, norm.NFC.Bytes(t.scratch))
			n.text, n.form = t.text[start:], kind
		}
	case schema.Number:
		if kind.IsString() {
			n.text = t.number(v.Bytes())
		} else if kind != scan.Number || !isShortInteger(n.text) {
			n.text = t.number(n.text)
		}
	default:
		if kind >= scan.Number {
			n.text = boolean(v.Bytes())
		}
	}
	t.nodes[at] = n
	if n.text == nil {
		t.keepAsStored(at, v)
	}
}

func boolean(text []byte) []byte {
	switch string(text) {
	case "true", "1":
		return trueText
	case "false", "0":
		return falseText
	default:
		return nil
	}
}

// contents returns a string node's decoded text. Text that has escapes is decoded onto the end of *buffer.
func (n *node) contents(buffer *[]byte) []byte {
	if n.form == scan.PlainString {
		return n.text
	}
	start := len(*buffer)
	*buffer = scan.AppendUnquoted(*buffer, n.text)
	return (*buffer)[start:]
}

// unquote returns a string node's decoded text, which is valid until t.scratch is next used.
func (t *Tree) unquote(n *node) []byte {
	t.scratch = t.scratch[:0]
	return n.contents(&t.scratch)
}
