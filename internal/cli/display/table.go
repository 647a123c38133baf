// Package display prints the results of commands. Whatever came from a state or another user is escaped.
package display

import (
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
)

// Table says how to list things.
type Table[T any] struct {
	// Heading has the columns' names, with tabs between them.
	Heading string
	Row     func(T) []string
	// Empty is a note for when there is nothing to list.
	Empty string
	// The Optional columns are left out unless some item Needs them.
	Optional []string
	Needs    func(T) bool
}

// List prints items as JSON lines, or as a table with a row for each.
func List[T any](console *command.Console, asJSON bool, items iter.Seq2[T, error], t Table[T]) error {
	heading := strings.Split(t.Heading, "\t")
	var rows [][]string
	empty, omitted := true, t.Optional
	for item, err := range items {
		if err == nil && asJSON {
			err = JSONLine(console.Out, item)
		} else if err == nil {
			rows = append(rows, t.Row(item))
		}
		if err != nil {
			return err
		}
		if omitted != nil && t.Needs(item) {
			omitted = nil
		}
		empty = false
	}
	if empty && t.Empty != "" {
		console.Notef("%s", t.Empty)
	}
	return writeRows(console.Out, heading, rows, omitted...)
}

// writeRows writes nothing if there are no rows.
func writeRows(w io.Writer, heading []string, rows [][]string, omitted ...string) error {
	if len(rows) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range slices.Insert(rows, 0, heading) {
		var cells []string
		for n, cell := range row {
			if !slices.Contains(omitted, heading[n]) {
				cells = append(cells, printable.Escape(cell))
			}
		}
		fmt.Fprintln(table, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	return table.Flush()
}

// JSONLine writes a value on one line, in a form that is safe for a terminal.
func JSONLine(w io.Writer, value any) error {
	encoder := json.NewEncoder(printable.JSONWriter(w))
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Line prints one item of a listing that cannot wait for its end, as a table must.
func Line[T any](w io.Writer, asJSON bool, item T, describe func(T) string) error {
	if asJSON {
		return JSONLine(w, item)
	}
	_, err := fmt.Fprintln(w, describe(item))
	return err
}
