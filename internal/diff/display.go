package diff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/compact"
)

// ValueText formats an attribute's old or new value for people. It returns "" if there is none.
func ValueText(v json.RawMessage) string {
	if text, ok := compact.Value(v).Text(); ok {
		return strconv.Quote(text)
	}
	return string(v)
}

// Line is a line of a text that changed. One that did not change has no action.
type Line struct {
	Action api.Action
	Text   string
}

// contextLines is how many unchanged lines are shown on each side of a change.
const contextLines = 2

// Lines compares a changed string line by line, if it has several or holds a JSON document such as
// a policy. Otherwise it returns nil.
func Lines(a api.Attribute) []Line {
	if a.Action != api.Changed {
		return nil
	}
	before, after := splitLines(a.Old), splitLines(a.New)
	if before == nil || after == nil || len(before)+len(after) == 2 {
		return nil
	}
	var lines []Line
	add := func(action api.Action, texts []string) {
		for _, text := range texts {
			lines = append(lines, Line{action, text})
		}
	}
	// skip passes over unchanged lines, but for those at its two ends.
	skip := func(texts []string, head, tail int) {
		if hidden := len(texts) - head - tail; hidden > 1 {
			add("", texts[:head])
			lines, texts = append(lines, Line{Text: fmt.Sprintf("... %d unchanged lines", hidden)}), texts[head+hidden:]
		}
		add("", texts)
	}
	at, head := 0, 0
	for _, g := range gaps(before, after) {
		skip(after[at:g.after.from], head, contextLines)
		add(api.Removed, before[g.before.from:g.before.to])
		add(api.Added, after[g.after.from:g.after.to])
		at, head = g.after.to, contextLines
	}
	// With no gap, only the layout of a JSON document changed, which the strings themselves show.
	if lines != nil {
		skip(after[at:], head, 0)
	}
	return lines
}

// maxIndentCost bounds a document's length times its greatest possible depth, which is what
// indenting it can cost.
const maxIndentCost = 1 << 24

func splitLines(v json.RawMessage) []string {
	text, ok := compact.Value(v).Text()
	if !ok {
		return nil
	}
	var indented bytes.Buffer
	cost := len(text) * (strings.Count(text, "{") + strings.Count(text, "["))
	if strings.IndexAny(text, "{[") == 0 && cost <= maxIndentCost && json.Indent(&indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	return strings.Split(text, "\n")
}

// Tally counts changes.
type Tally struct {
	// Added, Changed and Removed count resource instances.
	Added, Changed, Removed int
	Outputs                 int
	// Partial counts the instances that no schema fits.
	Partial int
}

// Count adds a change.
func (t *Tally) Count(c api.Change) {
	if c.Partial {
		t.Partial++
	}
	switch {
	case c.Type == "":
		t.Outputs++
	case c.Action == api.Added:
		t.Added++
	case c.Action == api.Removed:
		t.Removed++
	default:
		t.Changed++
	}
}

// Total is the number of changes.
func (t Tally) Total() int { return t.Added + t.Changed + t.Removed + t.Outputs }
