package scan

import (
	"bytes"
	"math"
	"strings"
)

const (
	// MaxDigits is the most digits that a number may have once it is written with no exponent.
	MaxDigits = 4096
	// TooManyDigits describes a number past MaxDigits.
	TooManyDigits = "a number expands past the limit of 4096 digits"
)

// Decimal is a number as it was written: ±0.Digits × 10^Point.
type Decimal struct {
	Negative bool
	// Digits has no leading or trailing zero, and is empty for zero.
	Digits []byte
	Point  int64
	// written counts the digits that the text had before its exponent.
	written int
}

// ParseDecimal reads a number in base ten. Beyond JSON, it allows a plus sign, leading zeros, and
// no digit on one side of the point.
func ParseDecimal(text []byte) (n Decimal, ok bool) {
	n.Negative, text = cutSign(text)
	whole := text[:countDigits(text)]
	text = text[len(whole):]
	digits := whole
	if len(text) > 0 && text[0] == '.' {
		fraction := text[1 : 1+countDigits(text[1:])]
		text = text[1+len(fraction):]
		digits = append(whole[:len(whole):len(whole)], fraction...)
	}
	var exponent int64
	if len(text) > 0 && text[0]|0x20 == 'e' {
		negative, rest := cutSign(text[1:])
		if len(rest) == 0 || countDigits(rest) < len(rest) {
			return n, false
		}
		for _, c := range rest {
			exponent = min(exponent*10+int64(c-'0'), 1<<40)
		}
		text = nil
		if negative {
			exponent = -exponent
		}
	}
	n.written = len(digits)
	if significant := bytes.TrimLeft(digits, "0"); len(significant) > 0 {
		n.Digits = bytes.TrimRight(significant, "0")
		n.Point = int64(len(whole)-(len(digits)-len(significant))) + exponent
	}
	return n, len(text) == 0 && len(digits) > 0
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func countDigits(text []byte) int {
	n := 0
	for n < len(text) && '0' <= text[n] && text[n] <= '9' {
		n++
	}
	return n
}

// TooLong reports whether the number is past MaxDigits, as written or in full.
func (n Decimal) TooLong() bool { return n.written > MaxDigits || n.Len() > MaxDigits }

// Len counts the number's digits once it is written in full.
func (n Decimal) Len() int {
	whole, fraction := max(n.Point, 1), max(int64(len(n.Digits))-n.Point, 0)
	return int(min(whole+fraction, math.MaxInt32))
}

// Append writes the number in full, with no exponent. It must not be too long.
func (n Decimal) Append(out []byte) []byte {
	if n.Negative {
		out = append(out, '-')
	}
	switch point := int(n.Point); {
	case len(n.Digits) == 0:
		return append(out, '0')
	case point <= 0:
		return append(append(append(out, "0."...), strings.Repeat("0", -point)...), n.Digits...)
	case point < len(n.Digits):
		return append(append(append(out, n.Digits[:point]...), '.'), n.Digits[point:]...)
	default:
		return append(append(out, n.Digits...), strings.Repeat("0", point-len(n.Digits))...)
	}
}
