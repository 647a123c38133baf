package display

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/statemill/statemill/internal/api"
)

// Time writes a time in UTC, to the second.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }

// Count writes a number and its noun, which must have a regular plural.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Labels quotes a value that could pass for more than one label.
func Labels(labels map[string]string) string {
	texts := api.FormatLabels(labels)
	for n, text := range texts {
		if key, value, _ := strings.Cut(text, "="); strings.ContainsAny(value, ` "`) {
			texts[n] = fmt.Sprintf("%s=%q", key, value)
		}
	}
	return strings.Join(texts, " ")
}

// joinWords leaves out those that are empty.
func joinWords(separator string, words ...string) string {
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), separator)
}

// IsTerminal reports whether a standard stream is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
