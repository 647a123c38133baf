package secrets

import (
	"bytes"
	"encoding/hex"
	"unicode/utf8"

	"github.com/statemill/statemill/pkg/internal/scan"
)

// The decoders here leave what is not valid as it is, where those of the standard library give up.

// class says what a byte can be part of or, for a text, what any of its bytes can.
type class uint16

const (
	// The first three are set if a base64 digit in that place of its group gives a byte below 128.
	asciiFirst class = 1 << iota
	asciiSecond
	asciiThird
	base64Digit
	backslash
	percent
	lineBreak
	// separator is in every assignment and URL.
	separator
	// syntax is in scripts, headers and documents, and not in most names, IDs and ARNs.
	syntax

	// base64ASCII is set for a text that has two groups in a row that decode to ASCII. Any minLength
	// ASCII bytes give two, at whatever offset they start.
	base64ASCII = asciiFirst
)

const (
	alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	// minBase64 is the digits that minLength bytes take.
	minBase64 = 11
)

// classes and digitValues are indexed by byte. They cover both of base64's alphabets.
var classes, digitValues = func() (classes [256]class, values [256]byte) {
	for i, c := range []byte(alphabet + "-_") {
		value := byte(i)
		if i >= len(alphabet) {
			value -= 2
		}
		classes[c], values[c] = base64Digit|class(^value>>5&1)*asciiFirst|class(^value>>3&1)*asciiSecond|class(^value>>1&1)*asciiThird, value
	}
	classes['\\'], classes['%'], classes['\n'], classes['\r'], classes[':'], classes['='] = backslash, percent, lineBreak, lineBreak, separator, separator
	for _, c := range []byte(" \t\r\n\"'@[,|=") {
		classes[c] |= syntax
	}
	return classes, values
}()

// classify reads a text once to learn which of the slower searches it needs. Most need none.
func classify(text []byte) (has class) {
	const group = uint64(asciiFirst)<<24 | uint64(asciiSecond)<<16 | uint64(asciiThird)<<8 | uint64(base64Digit)
	const twoGroups = group<<32 | group
	var lastEight uint64
	var ascii class
	for _, c := range text {
		has, lastEight = has|classes[c], lastEight<<8|uint64(uint8(classes[c]))
		if lastEight&twoGroups == twoGroups {
			ascii = base64ASCII
		}
	}
	return has&^base64ASCII | ascii
}

// mayHoldGzip looks for the base64 of gzip's first bytes, at each offset and in both alphabets.
func mayHoldGzip(text []byte) bool {
	const minSize = 32
	has := func(start string) bool { return bytes.Contains(text, []byte(start)) }
	return len(text) >= minSize && (has("H4sI") || has("+LC") || has("-LC") || has("fiw"))
}

// appendBase64Run appends the values of the next run of digits, which may be wrapped over indented lines.
func appendBase64Run(out, text []byte) (_, rest []byte) {
	atLineStart := false
	for i, c := range text {
		switch {
		case classes[c]&base64Digit != 0:
			out, atLineStart = append(out, digitValues[c]), false
		case classes[c]&lineBreak != 0:
			atLineStart = true
		case !atLineStart || c != ' ' && c != '\t':
			return out, text[i+1:]
		}
	}
	return out, nil
}

// decodesToASCII is the test of base64ASCII, for the values of digits that start a group.
func decodesToASCII(digits []byte) bool {
	previous := false
	for ; len(digits) >= 4; digits = digits[4:] {
		ascii := digits[0]&32|digits[1]&8|digits[2]&2 == 0
		if ascii && previous {
			return true
		}
		previous = ascii
	}
	return false
}

func appendBase64Decoded(out, digits []byte) []byte {
	var pending, count uint
	for _, digit := range digits {
		pending, count = pending<<6|uint(digit), count+6
		if count >= 8 {
			count -= 8
			out = append(out, byte(pending>>count))
		}
	}
	return out
}

// appendPercentDecoded undoes URL encoding or, if plus is a space, form encoding.
func appendPercentDecoded(out, text []byte, plus byte) []byte {
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '+' {
			c = plus
		}
		if c == '%' && i+3 <= len(text) {
			if decoded, err := hex.AppendDecode(out, text[i+1:i+3]); err == nil {
				out, i = decoded, i+2
				continue
			}
		}
		out = append(out, c)
	}
	return out
}

// appendUnescaped undoes every escape that JSON allows.
func appendUnescaped(out, text []byte) []byte {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 || at == len(text)-1 {
			return append(out, text...)
		}
		r, size := scan.Unescape(text[at:])
		out, text = utf8.AppendRune(append(out, text[:at]...), r), text[at+size:]
	}
}
