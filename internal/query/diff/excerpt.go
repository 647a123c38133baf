package diff

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const (
	// maxWhole is the length up to which a changed text is shown whole.
	maxWhole = 400
	// contextBytes is how much unchanged text is shown on each side of a change.
	contextBytes = 40
	// maxAligned is the longest stretch in which unchanged words are looked for between two changes.
	maxAligned = 64 << 10
)

// excerpts shortens a long text and its changed form, by leaving out long stretches that they share.
func excerpts(before, after string) (string, string) {
	if max(len(before), len(after)) <= maxWhole {
		return before, after
	}
	var old, now, same strings.Builder
	flush := func(head, tail int) {
		text := elide(same.String(), head, tail)
		old.WriteString(text)
		now.WriteString(text)
		same.Reset()
	}
	head := 0
	change := func(before, after string) {
		prefix, suffix := commonEnds(before, after)
		same.WriteString(before[:prefix])
		flush(head, contextBytes)
		old.WriteString(before[prefix : len(before)-suffix])
		now.WriteString(after[prefix : len(after)-suffix])
		same.WriteString(before[len(before)-suffix:])
		head = contextBytes
	}
	if len(before)+len(after) > maxAligned {
		change(before, after)
	} else {
		oldWords, newWords, at := words(before), words(after), 0
		for _, g := range gaps(oldWords, newWords) {
			same.WriteString(strings.Join(newWords[at:g.after.from], ""))
			change(strings.Join(oldWords[g.before.from:g.before.to], ""), strings.Join(newWords[g.after.from:g.after.to], ""))
			at = g.after.to
		}
		same.WriteString(strings.Join(newWords[at:], ""))
	}
	flush(head, 0)
	return old.String(), now.String()
}

// words cuts a text after each space or separator.
func words(text string) (all []string) {
	for text != "" {
		end := strings.IndexAny(text, " ,;&") + 1
		if end == 0 {
			end = len(text)
		}
		all, text = append(all, text[:end]), text[end:]
	}
	return all
}

// commonEnds returns how many bytes two texts share at the start and at the end, in whole characters.
func commonEnds(a, b string) (prefix, suffix int) {
	shorter := min(len(a), len(b))
	for prefix < shorter && a[prefix] == b[prefix] {
		prefix++
	}
	prefix = runeStart(a, prefix)
	for prefix+suffix < shorter && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
		suffix++
	}
	for suffix > 0 && !utf8.RuneStart(a[len(a)-suffix]) {
		suffix--
	}
	return prefix, suffix
}

// runeStart returns the start of the character that has the byte at a position.
func runeStart(text string, at int) int {
	for at > 0 && at < len(text) && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}

// elide keeps the two ends of an unchanged text.
func elide(text string, head, tail int) string {
	if len(text) <= head+tail+contextBytes {
		return text
	}
	from, to := runeStart(text, head), runeStart(text, len(text)-tail)
	return fmt.Sprintf("%s…(%d unchanged bytes)…%s", text[:from], to-from, text[to:])
}
