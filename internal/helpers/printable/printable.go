// Package printable makes untrusted text safe to show.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Escape escapes the characters that a terminal would act on, so that text from a state or
// another user stays text, on one line.
func Escape(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
