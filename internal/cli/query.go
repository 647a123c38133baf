package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"
	"text/tabwriter"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/command"
	"github.com/statemill/statemill/internal/helpers/printable"
	"github.com/statemill/statemill/internal/query/compact"
)

type queryCmd struct {
	SQL string `arg:"" name:"sql" help:"One SELECT statement, in SQLite's dialect."`
	listing
	CSV bool `name:"csv" env:"STATEMILL_QUERY_CSV" help:"Print CSV. Text that a spreadsheet could take for a formula gets a ' in front."`
}

func (*queryCmd) Help() string {
	return `It reads the index, which has no sensitive value, and needs a token for every workspace. These are the views:

	workspaces        name, version_id, serial, time, terraform_version, fidelity, resources,
	                  deleted_at_source, skipped
	versions          workspace, id, serial, time, author, labels, added, changed, removed, moved,
	                  aside, fidelity, skipped
	resources         workspace, address, deposed_key, module, mode, type, name, provider, id, arn,
	                  attributes, sensitive_values
	resource_history  the columns of resources, and since, until, since_version, until_version
	outputs           workspace, name, sensitive, value
	providers         workspace, provider, version, chosen, also_fit

The columns attributes, sensitive_values, labels, value and also_fit hold JSON. Times are in UTC, such as 2025-01-31 12:00:00.000000.

A query fails if it takes over 10 seconds or 256 MiB of memory, or gives over 100,000 rows or 64 MiB.

` + example(
		`statemill query 'SELECT type, count(*) FROM resources GROUP BY type ORDER BY 2 DESC'`,
		`statemill query "SELECT workspace, id FROM resources WHERE type = 'aws_s3_bucket' AND attributes ->> 'tags' ->> 'owner' IS NULL"`,
		`statemill query "SELECT workspace, version FROM providers WHERE provider LIKE '%/aws' AND version LIKE '4.%'" --csv`,
		`statemill query "SELECT workspace, author, removed FROM versions WHERE time > datetime('now', '-7 days') AND removed > 0" --json`,
	)
}

func (c *queryCmd) Run(ctx context.Context, g *globals, console *command.Console) error {
	server, err := g.client()
	if err != nil {
		return err
	}
	table, err := server.Query(ctx, c.SQL)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(console.Out, 64<<10)
	switch {
	case c.CSV:
		err = writeCSV(out, table)
	case c.JSON:
		err = writeObjects(printable.JSONWriter(out), table)
	case len(table.Rows) == 0:
		console.Notef("the query gives no rows")
	default:
		err = writeTable(out, table)
	}
	if err == nil {
		err = out.Flush()
	}
	for _, reason := range table.Incomplete {
		console.Notef("the answer may be incomplete: %s", reason)
	}
	return err
}

// Validate is called by the flag parser.
func (c *queryCmd) Validate() error {
	if c.CSV && c.JSON {
		return errors.New("give --csv or --json, and not both")
	}
	return nil
}

// cellText returns a string's contents, nothing for null, and the JSON of any other value.
func cellText(cell json.RawMessage) (text string, isText bool) {
	value := compact.Value(cell)
	if text, isText = value.Text(); isText || value.Unset() {
		return text, isText
	}
	return string(cell), false
}

func writeTable(w io.Writer, table api.Table) error {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	printRow(columns, slices.Clone(table.Columns)...)
	for _, row := range table.Rows {
		cells := make([]string, len(row))
		for n, cell := range row {
			if cells[n], _ = cellText(cell); compact.Value(cell).Unset() {
				cells[n] = "NULL"
			}
		}
		printRow(columns, cells...)
	}
	return columns.Flush()
}

// writeObjects relies on the server, which gives each column a name of its own.
func writeObjects(w io.Writer, table api.Table) error {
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
		if _, err := w.Write(line.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func writeCSV(w io.Writer, table api.Table) error {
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
