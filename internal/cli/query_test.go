package cli

import (
	"encoding/csv"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

func TestNoCellOfCSVCanBecomeAFormula(t *testing.T) {
	t.Parallel()
	for cell, want := range map[string]string{
		`"=1+1"`: "'=1+1", `"+1"`: "'+1", `"-1"`: "'-1", `"@SUM(A1)"`: "'@SUM(A1)", `"  =1"`: "'  =1", `"＝1"`: "'＝1", `"\t=1"`: `\t=1`, `"a\r\n=1"`: `a\r\n=1`,
		`"a;=1"`: "a;'=1", `"a,=1"`: "a,=1", `{"a":";=1"}`: `{"a":";'=1"}`, `-1`: "-1", `"a-b"`: "a-b", `null`: "",
	} {
		var out strings.Builder
		ledgertest.Must(t, writeCSV(&out, api.Table{Columns: []string{"=name", "n"}, Rows: [][]json.RawMessage{{json.RawMessage(cell), json.RawMessage("1")}}}))
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil || rows[0][0] != "'=name" || rows[1][0] != want {
			t.Errorf("%s: got %q, %v; want %q", cell, rows, err, want)
		}
	}
}

func TestJSONLines(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	table := api.Table{Columns: []string{"id", `a"b`}, Rows: [][]json.RawMessage{{json.RawMessage("1"), json.RawMessage(`{"x":null}`)}}}
	if err := writeObjects(&out, table); err != nil || out.String() != `{"id":1,"a\"b":{"x":null}}`+"\n" {
		t.Errorf("got %s, %v", &out, err)
	}
}

func TestTheHelpOfQueryHasEveryViewAndItsExamplesRun(t *testing.T) {
	t.Parallel()
	server, help := servertest.NewIndexed(t).Client, new(queryCmd).Help()
	views, err := server.Query(t.Context(), "SELECT name FROM sqlite_schema WHERE type = 'view'")
	ledgertest.Must(t, err)
	words := regexp.MustCompile(`\w+`).FindAllString(help, -1)
	for _, row := range views.Rows {
		view, _ := cellText(row[0])
		table, err := server.Query(t.Context(), "SELECT * FROM "+view)
		ledgertest.Must(t, err)
		for _, name := range append(table.Columns, view) {
			if !slices.Contains(words, name) {
				t.Errorf("the help lacks %s of %s", name, view)
			}
		}
	}
	for _, example := range call.FindAllStringSubmatch(help, -1) {
		sql := word.FindAllString(example[1], -1)[1]
		if _, err := server.Query(t.Context(), sql[1:len(sql)-1]); err != nil {
			t.Errorf("%s: %v", sql, err)
		}
	}
}
