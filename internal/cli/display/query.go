package display

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/query/compact"
)

// cellText returns a string's contents, nothing for null, and the JSON of any other value.
func cellText(cell json.RawMessage) (text string, isText bool) {
	value := compact.Value(cell)
	if text, isText = value.Text(); isText || value.Unset() {
		return text, isText
	}
	return string(cell), false
}

// QueryTable writes an answer in columns.
func QueryTable(w io.Writer, table api.Table) error {
	rows := make([][]string, len(table.Rows))
	for n, row := range table.Rows {
		for _, cell := range row {
			text, _ := cellText(cell)
			if compact.Value(cell).Unset() {
				text = "NULL"
			}
			rows[n] = append(rows[n], text)
		}
	}
	return writeRows(w, table.Columns, rows)
}

// QueryJSON writes an object for each row. It relies on the server, which gives each column a name of its own.
func QueryJSON(w io.Writer, table api.Table) error {
	names := make([][]byte, len(table.Columns))
	for n, name := range table.Columns {
		names[n], _ = json.Marshal(name) // It is a string.
	}
	var line bytes.Buffer
	for _, row := range table.Rows {
		line.Reset()
		separator := '{'
		for n, cell := range row {
			fmt.Fprintf(&line, "%c%s:%s", separator, names[n], cell)
			separator = ','
		}
		line.WriteString("}\n")
		if _, err := w.Write(printable.JSON(line.Bytes())); err != nil {
			return err
		}
	}
	return nil
}

// QueryCSV writes an answer for a spreadsheet.
func QueryCSV(w io.Writer, table api.Table) error {
	out, cells := csv.NewWriter(w), make([]string, len(table.Columns))
	for n, name := range table.Columns {
		cells[n] = spreadsheetText(name)
	}
	_ = out.Write(cells) // Error returns its error.
	for _, row := range table.Rows {
		for n, cell := range row {
			var isText bool
			if cells[n], isText = cellText(cell); isText || compact.Value(cell).IsObject() || compact.Value(cell).IsArray() {
				cells[n] = spreadsheetText(cells[n])
			}
		}
		_ = out.Write(cells)
	}
	out.Flush()
	return out.Error()
}

// formulaStart matches where a spreadsheet could begin a formula: at the start of a cell, or after a
// semicolon, at which some of them split a line even inside quotes.
var formulaStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|;)([\s\p{Z}"]*[-=+@＝＋－＠])`) })

// spreadsheetText also escapes line breaks, tabs and whatever a terminal would act on.
func spreadsheetText(text string) string {
	return formulaStart().ReplaceAllString(printable.Escape(text), "$1'$2")
}
