package value

import (
	"bytes"
	"cmp"
	"math/big"
	"strconv"

	"github.com/zclconf/go-cty/cty"
	"golang.org/x/text/unicode/norm"

	"github.com/statemill/statemill/pkg/internal/scan"
	"github.com/statemill/statemill/pkg/internal/schema"
)

var trueText, falseText = []byte("true"), []byte("false")

// normal returns a string's contents in NFC, as cty keeps all text.
func normal(v scan.Value) []byte {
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
		if start := len(t.text); kind == scan.OtherString && !t.testing {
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
	if t.nodes[at] = n; n.text == nil {
		t.keep(at, v)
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

// isShortInteger reports whether a JSON number is an integer of up to ten digits, which cty both
// writes and hashes as it stands.
func isShortInteger(text []byte) bool {
	for i, c := range text {
		if (c < '0' || c > '9') && (c != '-' || i > 0) {
			return false
		}
	}
	return len(text) <= 10
}

// exactDigits is well within the 154 digits that cty's 512 bits hold. Up to here, a number that
// is parsed and printed comes back with the same digits, so there is no need to do either.
const exactDigits = 140

// number returns a number as cty writes it, in full with no exponent, or nil if text is not one.
func (t *Tree) number(text []byte) []byte {
	n, ok := scan.ParseDecimal(text)
	if ok && n.TooLong() {
		t.fit.Limit = scan.TooManyDigits
		return nil
	}
	start := len(t.text)
	if ok && len(n.Digits) <= exactDigits {
		t.text = n.Append(t.text)
		return t.text[start:]
	}
	if !ok && !hasSmallBinaryExponent(text) {
		return nil
	}
	parsed, err := cty.ParseNumberVal(string(text))
	if err != nil {
		return nil
	}
	t.text = parsed.AsBigFloat().Append(t.text, 'f', -1)
	return t.text[start:]
}

// hasSmallBinaryExponent knows strings such as "1p4", which cty takes for 16.
func hasSmallBinaryExponent(text []byte) bool {
	p := bytes.IndexAny(text, "pP")
	if p < 0 || p > exactDigits {
		return false
	}
	_, err := strconv.ParseInt(string(text[p+1:]), 10, 13)
	return err == nil
}

// compareNumbers orders numbers as cty writes them. Minus zero comes just before zero.
func compareNumbers(a, b []byte) int {
	switch negativeA, negativeB := a[0] == '-', b[0] == '-'; {
	case negativeA && negativeB:
		return compareNumbers(b[1:], a[1:])
	case negativeA:
		return -1
	case negativeB:
		return 1
	}
	wholeA, _, _ := bytes.Cut(a, []byte("."))
	wholeB, _, _ := bytes.Cut(b, []byte("."))
	return cmp.Or(cmp.Compare(len(wholeA), len(wholeB)), bytes.Compare(a, b))
}

// appendNumberHash writes a number to ten significant digits, as cty does to order a set.
func appendNumberHash(out, text []byte) []byte {
	if isShortInteger(text) {
		return append(out, text...)
	}
	n, _, _ := big.ParseFloat(string(text), 10, 512, big.ToNearestEven)
	return n.Append(out, 'g', 10)
}

// contents returns a string node's decoded text. If that needs room, it is added to *buffer.
func (n *node) contents(buffer *[]byte) []byte {
	if n.form == scan.PlainString {
		return n.text
	}
	start := len(*buffer)
	*buffer = scan.AppendUnquoted(*buffer, n.text)
	return (*buffer)[start:]
}
