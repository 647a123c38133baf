package value

import (
	"bytes"
	"cmp"
	"fmt"
	"math/big"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"github.com/statemill/statemill/pkg/internal/scan"
)

// isShortInteger reports whether a JSON number is an integer of up to ten digits, which cty both
// writes and hashes as it stands.
func isShortInteger(text []byte) bool {
	for i, c := range text {
		if (c < '0' || c > '9') && (c != '-' || i > 0) {
			return false
		}
	}
	return len(text) <= hashedDigits
}

// exactDigits is well within the 154 digits that cty's 512 bits hold. Up to here, a number that
// is parsed and printed comes back with the same digits, so there is no need to do either.
const exactDigits = 140

// growthPerSlowDigit is the growth charged for each digit that cty writes out, which takes a thousand
// times as long as appending a zero.
const growthPerSlowDigit = 1000

// number returns a number as cty writes it, in full with no exponent, or nil if text is not one.
func (t *Tree) number(text []byte) []byte {
	n, ok := scan.ParseDecimal(text)
	if ok && n.TooLong() {
		t.fit.Limit = scan.TooManyDigits
		return nil
	}
	start := len(t.text)
	if ok && len(n.Digits) <= exactDigits {
		t.addGrowth(max(n.Len()-len(text), 0))
		if t.measuring {
			return text
		}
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
	t.addGrowth(growthPerSlowDigit * max(len(t.text)-start-len(text), 0))
	return t.text[start:]
}

// hasSmallBinaryExponent recognises strings such as "1p4", which cty reads as 16.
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

// hashedDigits is how much of a number cty looks at to order a set.
const hashedDigits = 10

// appendNumberHash writes a number as big.Float's %.10g would. That takes milliseconds for a
// number with many leading zeros, so the digits are rounded as they stand.
func appendNumberHash(out, text []byte) []byte {
	if isShortInteger(text) {
		return append(out, text...)
	}
	n, _ := scan.ParseDecimal(text)
	if len(n.Digits) > hashedDigits {
		kept, _ := strconv.ParseInt(string(n.Digits[:hashedDigits]), 10, 64)
		if roundsUp(n) {
			kept++
		}
		digits := strconv.AppendInt(nil, kept, 10)
		n.Digits, n.Point = bytes.TrimRight(digits, "0"), n.Point+int64(len(digits)-hashedDigits)
	}
	exponent := n.Point - 1
	if exponent >= -4 && exponent < hashedDigits {
		return n.Append(out)
	}
	n.Point = 1
	return fmt.Appendf(n.Append(out), "e%+03d", exponent)
}

// roundsUp reports whether a number's magnitude is rounded up when it is cut to hashedDigits.
func roundsUp(n scan.Decimal) bool {
	if rest := string(n.Digits[hashedDigits:]); rest != "5" {
		return rest > "5"
	}
	// A decimal tie is usually slightly above or below half in binary, and big.Float rounds the binary value.
	n.Negative = false
	binary, _, _ := big.ParseFloat(string(n.Append(nil)), 10, 512, big.ToNearestEven)
	return binary.Acc() == big.Above || binary.Acc() == big.Exact && n.Digits[hashedDigits-1]%2 == 1
}
