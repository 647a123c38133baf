package scan

import (
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The bytes that have two-character escapes, and the letters of those escapes.
const (
	escapedBytes  = "\"\\\n\r\t\b\f"
	escapeLetters = "\"\\nrtbf"
)

// AppendUnquoted decodes the contents of a valid JSON string. As in encoding/json, a byte that is
// not UTF-8, or half of a surrogate pair, becomes U+FFFD.
func AppendUnquoted(out, text []byte) []byte {
	for len(text) > 0 {
		run := 0
		for run < len(text) && text[run] != '\\' && text[run] < utf8.RuneSelf {
			run++
		}
		out, text = append(out, text[:run]...), text[run:]
		if len(text) > 0 {
			r, size := utf8.DecodeRune(text)
			if r == '\\' {
				r, size = Unescape(text)
			}
			out, text = utf8.AppendRune(out, r), text[size:]
		}
	}
	return out
}

// Unescape decodes the escape at the start of a text of two bytes or more. A backslash that starts none stands for itself.
func Unescape(text []byte) (r rune, size int) {
	if text[1] == '/' {
		return '/', 2
	}
	if i := strings.IndexByte(escapeLetters, text[1]); i >= 0 {
		return rune(escapedBytes[i]), 2
	}
	first, ok := codeUnit(text)
	if !ok {
		return '\\', 1
	}
	if second, ok := codeUnit(text[6:]); ok && utf16.DecodeRune(first, second) != utf8.RuneError {
		return utf16.DecodeRune(first, second), 12
	}
	return first, 6
}

func codeUnit(text []byte) (unit rune, ok bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	var code [2]byte
	_, err := hex.Decode(code[:], text[2:6])
	return rune(code[0])<<8 | rune(code[1]), err == nil
}

func isHexDigit(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f' }

// AppendQuoted writes valid UTF-8 as a JSON string, with the escapes that encoding/json chooses.
func AppendQuoted[T string | []byte](out []byte, text T) []byte {
	return append(AppendEscaped(append(out, '"'), text), '"')
}

// AppendEscaped is AppendQuoted without the quotes.
func AppendEscaped[T string | []byte](out []byte, text T) []byte {
	const digits = "0123456789abcdef"
	start := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if isPlain(c) {
			continue
		}
		if c >= 0x7F {
			// U+2028 and U+2029 end a line in JavaScript.
			if c == 0xE2 && i+2 < len(text) && text[i+1] == 0x80 && text[i+2]|1 == 0xA9 {
				out = append(append(out, text[start:i]...), '\\', 'u', '2', '0', '2', digits[text[i+2]&15])
				start = i + 3
			}
			continue
		}
		out, start = append(out, text[start:i]...), i+1
		if short := strings.IndexByte(escapedBytes, c); short >= 0 {
			out = append(out, '\\', escapeLetters[short])
		} else {
			out = append(out, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		}
	}
	return append(out, text[start:]...)
}
