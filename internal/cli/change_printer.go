package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/query/diff"
)

// changeFormat is the flags of a command that prints changes.
type changeFormat struct {
	listing
	Color string `enum:"auto,always,never" default:"auto" help:"When to use colour: ${enum}. auto means on a terminal, unless NO_COLOR is set."`
}

// changePrinter writes changes like a plan. Flush returns the first error.
type changePrinter struct {
	*bufio.Writer
	colour bool
}

func (f changeFormat) printer(w io.Writer) changePrinter {
	wanted := isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return changePrinter{bufio.NewWriterSize(w, 64<<10), f.Color == "always" || f.Color == "auto" && wanted}
}

// ANSI's codes for the styles.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// colorize also makes text safe for a terminal, so all text from a state must go through it.
func (p changePrinter) colorize(style, text string) string {
	text = printable.Escape(text)
	if !p.colour || style == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func styleOf(action api.Action) string {
	switch action {
	case api.Added:
		return green
	case api.Removed:
		return red
	case api.Changed:
		return yellow
	case api.Moved:
		return cyan
	default:
		return ""
	}
}

func (p changePrinter) symbol(action api.Action) string {
	return p.colorize(styleOf(action), action.Symbol())
}

func (p changePrinter) json(item any) {
	encoder := json.NewEncoder(printable.JSONWriter(p))
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(item) // Only the writer can fail, and Flush returns its error.
}

// maxPathWidth keeps one long path from pushing every value of its resource to the right.
const maxPathWidth = 40

func (p changePrinter) change(c api.Change) {
	c = diff.AsShown(c)
	fmt.Fprintln(p, p.symbol(c.Action), p.colorize(bold, c.Title()))
	width := 0
	for _, a := range c.Attributes {
		if n := utf8.RuneCountInString(a.Path); n <= maxPathWidth {
			width = max(width, n)
		}
	}
	for _, a := range c.Attributes {
		fmt.Fprintf(p, "    %s %-*s =", p.symbol(a.Action), width, p.colorize("", a.Path))
		switch lines := diff.Lines(a); {
		case a.Sensitive:
			fmt.Fprintln(p, "", p.colorize(faint, "(sensitive value)"))
		case a.FormattingOnly:
			fmt.Fprintln(p, "", p.colorize(faint, "("+diff.FormattingNote+")"))
		case lines != nil:
			fmt.Fprintln(p)
			for _, line := range lines {
				fmt.Fprintln(p, "       ", p.colorize(styleOf(line.Action), line.Action.Symbol()+" "+line.Text))
			}
		case a.Action == api.Changed:
			before, after := diff.Values(a)
			fmt.Fprintln(p, "", p.colorize("", before), p.colorize(yellow, "->"), p.colorize("", after))
		default:
			before, after := diff.Values(a)
			fmt.Fprintln(p, "", p.colorize("", before+after))
		}
	}
	fmt.Fprintln(p)
}

func (p changePrinter) summary(t diff.Tally) {
	if t.Total() == 0 {
		fmt.Fprintln(p, "No differences.")
		return
	}
	moved := ""
	if t.Moved > 0 {
		moved = fmt.Sprintf(", %d moved", t.Moved)
	}
	fmt.Fprintf(p, "%s %d added, %d changed, %d removed%s. %s %d changed.\n",
		p.colorize(bold, "Resources:"), t.Added, t.Changed, t.Removed, moved, p.colorize(bold, "Outputs:"), t.Outputs)
}
