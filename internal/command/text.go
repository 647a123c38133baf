package command

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable escapes the characters that a terminal would act on, so that text from a state or
// another user stays text, on one line.
func Printable(text string) string {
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
