// Package scan checks a JSON text once, and indexes its tokens so that later passes can move
// through it in any order without reading white space or strings again.
//
// It accepts what encoding/json accepts, within the limits below. It is written by hand because
// a render visits each value two or three times, and a pass with jsontext alone costs a quarter of
// the time that a whole render is allowed.
package scan

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/pkg/internal/refusal"
)

const (
	// MaxDepth is the most arrays and objects that may be open at once.
	MaxDepth = 512
	// maxSize is the most that a token can record: a string's bytes, or the tokens in a container.
	maxSize = 1<<28 - 1
)

// token takes eight bytes, so that the index of an indented file is about half the file's size.
type token struct {
	at   uint32 // where its text starts; for a string, after the quote
	info uint32 // size<<4 | Kind
}

type document struct {
	text   []byte
	tokens []token
	err    error
	// first is where indexing began. parts are those that it has not reached yet.
	first int
	parts []*part
}

// ParseFile is Parse for text that may start with a byte-order mark, for UTF-8 or UTF-16.
func ParseFile(text []byte) (Value, error) {
	// Decoding copies the text, so it is done only if the first byte could start a byte-order mark.
	if len(text) > 0 && text[0] >= 0xEF {
		var err error
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		if err != nil {
			return Value{}, refusal.New(refusal.Invalid, "the file is not UTF-8 or UTF-16 text")
		}
	}
	return Parse(text)
}

// Parse returns the one value in text, and keeps a reference to text. Its errors are refusals.
func Parse(text []byte) (Value, error) { return parse(text, partCount(text)) }

func parse(text []byte, parts int) (Value, error) {
	if uint64(len(text)) > math.MaxUint32 {
		return Value{}, refusal.New(refusal.Limit, "the file is past the limit of 4 GiB")
	}
	d := &document{text: text, tokens: make([]token, 0, len(text)/256+32)}
	at := skipSpace(text, 0)
	if at == len(text) {
		return Value{}, refusal.New(refusal.Invalid, "the file is empty")
	}
	d.parts = startParts(text, parts)
	at = d.value(at, 0)
	for _, unused := range d.parts {
		unused.done.Wait()
	}
	d.parts = nil
	if at != failed {
		d.checkEnd(skipSpace(text, at))
	}
	if d.err != nil {
		return Value{}, d.err
	}
	return Value{doc: d}, nil
}

// failed is returned instead of a position once document.err is set.
const failed = -1

func (d *document) add(kind Kind, at, size int) {
	if len(d.tokens) == cap(d.tokens) {
		d.grow(at)
	}
	d.tokens = append(d.tokens, token{at: uint32(at), info: uint32(size)<<4 | uint32(kind)})
}

// grow sizes the index for the whole text from its density so far. Doubling would copy a large
// index many times, and leave as much again in garbage.
func (d *document) grow(at int) {
	have := len(d.tokens)
	rest := float64(have) / float64(at-d.first+1) * float64(len(d.text)-at) * 1.2
	d.tokens = slices.Grow(d.tokens, max(min(int(rest), 24*have), have/4))
}

// value indexes the value that starts at a position, and returns the position after it.
func (d *document) value(at, depth int) int {
	if at >= len(d.text) {
		return d.unexpected(at)
	}
	switch d.text[at] {
	case '"':
		return d.string(at + 1)
	case '{':
		return d.container(at, depth+1, Object, '}')
	case '[':
		return d.container(at, depth+1, Array, ']')
	case 'n':
		return d.literal(at, "null", Null)
	case 't':
		return d.literal(at, "true", True)
	case 'f':
		return d.literal(at, "false", False)
	default:
		return d.number(at)
	}
}

func (d *document) container(at, depth int, kind Kind, closer byte) int {
	if depth > MaxDepth {
		return d.pastLimit(at, fmt.Sprintf("values are nested past the limit of %d levels", MaxDepth))
	}
	text, self := d.text, len(d.tokens)
	d.add(kind, at, 0)
	at = skipSpace(text, at+1)
	if hasByte(text, at, closer) {
		return at + 1
	}
	for {
		if kind == Object {
			if !hasByte(text, at, '"') {
				return d.unexpected(at)
			}
			at = d.string(at + 1)
			if at == failed {
				return failed
			}
			at = skipSpaceBefore(text, at, ':')
			if !hasByte(text, at, ':') {
				return d.unexpected(at)
			}
			at = skipSpace(text, at+1)
		}
		if depth == resourceDepth && kind == Array {
			at = d.element(at)
		} else {
			at = d.value(at, depth)
		}
		if at == failed {
			return failed
		}
		at = skipSpaceBefore(text, at, ',')
		if !hasByte(text, at, ',') {
			break
		}
		at = skipSpace(text, at+1)
	}
	if !hasByte(text, at, closer) {
		return d.unexpected(at)
	}
	size := len(d.tokens) - self - 1
	if size > maxSize {
		return d.pastLimit(at, "the number of values is past the limit of 268 million")
	}
	d.tokens[self].info |= uint32(size) << 4
	return at + 1
}

// hasByte is false for any position outside the text, including failed.
func hasByte(text []byte, at int, c byte) bool { return uint(at) < uint(len(text)) && text[at] == c }

// skipSpaceBefore is skipSpace, but saves the call when the next byte is already the expected one.
func skipSpaceBefore(text []byte, at int, expected byte) int {
	if hasByte(text, at, expected) {
		return at
	}
	return skipSpace(text, at)
}

// Multiplying by ones repeats a byte across a word, to test eight bytes at a time.
const (
	ones  = 0x0101010101010101
	highs = 0x80 * ones
)

func skipSpace(text []byte, at int) int {
	for at < len(text) {
		if c := text[at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			break
		}
		at++
		// Indentation is about half of a state file.
		for at+8 <= len(text) {
			if other := binary.LittleEndian.Uint64(text[at:]) ^ ' '*ones; other != 0 {
				at += bits.TrailingZeros64(other) / 8
				break
			}
			at += 8
		}
	}
	return at
}

// string indexes the string whose contents start at a position.
func (d *document) string(start int) int {
	text, kind := d.text, PlainString
	for at := start; ; at++ {
		for at+8 <= len(text) {
			if found := firstNotPlain(binary.LittleEndian.Uint64(text[at:])); found != 0 {
				at += bits.TrailingZeros64(found) / 8
				break
			}
			at += 8
		}
		if at >= len(text) {
			return d.unexpected(at)
		}
		switch c := text[at]; {
		case c == '"':
			if at-start > maxSize {
				return d.pastLimit(start, "a string is past the limit of 256 MiB")
			}
			d.add(kind, start, at-start)
			return at + 1
		case c == '\\':
			last, escape := d.escape(at + 1)
			if last == failed {
				return failed
			}
			at, kind = last, max(kind, escape)
		case c < ' ':
			return d.unexpected(at)
		case !isPlain(c):
			kind = OtherString
		}
	}
}

// isPlain reports whether JSON and Go both quote a byte as itself.
func isPlain(c byte) bool {
	return c >= ' ' && c < 0x7F && c != '"' && c != '\\' && c != '<' && c != '>' && c != '&'
}

// firstNotPlain sets the high bit of the first byte of w that is not plain. The bits of later bytes are undefined.
func firstNotPlain(w uint64) uint64 {
	quoteOrAmpersand := (w | 0x04*ones) ^ '&'*ones
	angle := (w | 0x02*ones) ^ '>'*ones
	backslash := w ^ '\\'*ones
	return ((quoteOrAmpersand - ones) | (angle - ones) | (backslash - ones) | (w - ' '*ones) | (w + ones) | w) & highs
}

// escape checks what follows a backslash, and returns the position of its last byte.
func (d *document) escape(at int) (int, Kind) {
	if at < len(d.text) {
		switch d.text[at] {
		case '"', '\\', 'n', 'r', 't', 'b', 'f':
			return at, EscapedString
		case '/':
			return at, OtherString
		case 'u':
			for digit := at + 1; digit <= at+4; digit++ {
				if digit >= len(d.text) || !isHexDigit(d.text[digit]) {
					return d.unexpected(digit), 0
				}
			}
			return at + 4, OtherString
		}
	}
	return d.unexpected(at), 0
}

func (d *document) literal(at int, text string, kind Kind) int {
	for i := range len(text) {
		if !hasByte(d.text, at+i, text[i]) {
			return d.unexpected(at + i)
		}
	}
	d.add(kind, at, len(text))
	return at + len(text)
}

func (d *document) number(start int) int {
	text, at := d.text, start
	if text[at] == '-' {
		at++
	}
	if hasByte(text, at, '0') {
		at++
	} else {
		at = d.digits(at)
	}
	if hasByte(text, at, '.') {
		at = d.digits(at + 1)
	}
	exponent := hasByte(text, at, 'e') || hasByte(text, at, 'E')
	if exponent {
		at++
		if hasByte(text, at, '+') || hasByte(text, at, '-') {
			at++
		}
		at = d.digits(at)
	}
	if at == failed {
		return failed
	}
	if exponent || at-start > MaxDigits {
		if n, _ := ParseDecimal(text[start:at]); n.TooLong() {
			return d.pastLimit(start, TooManyDigits)
		}
	}
	d.add(Number, start, at-start)
	return at
}

func (d *document) digits(start int) int {
	at := start + countDigits(d.text[start:])
	if at == start {
		return d.unexpected(at)
	}
	return at
}
