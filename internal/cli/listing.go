package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/statemill/statemill/internal/helpers/printable"
)

// example formats command lines for the end of a command's help.
func example(lines ...string) string { return "Example:\n\n\t" + strings.Join(lines, "\n\t") }

// listing is the flag and the output of a command that lists things.
type listing struct {
	JSON bool `name:"json" help:"Print one JSON object per line."`
}

// printList prints items as JSON lines, or as a table with a row for each. It returns how many there were.
func printList[T any](w io.Writer, as listing, items iter.Seq2[T, error], heading string, row func(T) []string) (n int, err error) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	encoder := json.NewEncoder(printable.JSONWriter(w))
	encoder.SetEscapeHTML(false)
	for item, err := range items {
		if err == nil && as.JSON {
			err = encoder.Encode(item)
		} else if err == nil {
			if n == 0 {
				fmt.Fprintln(table, heading)
			}
			printRow(table, row(item)...)
		}
		if err != nil {
			return n, err
		}
		n++
	}
	return n, table.Flush()
}

func printRow(table io.Writer, cells ...string) {
	for i, cell := range cells {
		cells[i] = printable.Escape(cell)
	}
	fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05Z") }
