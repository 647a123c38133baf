package display

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/api"
)

func TestNoCellOfCSVCanBecomeAFormula(t *testing.T) {
	t.Parallel()
	for cell, want := range map[string]string{
		`"=1+1"`: "'=1+1", `"+1"`: "'+1", `"-1"`: "'-1", `"@SUM(A1)"`: "'@SUM(A1)", `"  =1"`: "'  =1", `"＝1"`: "'＝1", `"\t=1"`: `\t=1`, `"a\r\n=1"`: `a\r\n=1`,
		`"a;=1"`: "a;'=1", `"a,=1"`: "a,=1", `{"a":";=1"}`: `{"a":";'=1"}`, `-1`: "-1", `"a-b"`: "a-b", `null`: "",
	} {
		var out strings.Builder
		if err := QueryCSV(&out, api.Table{Columns: []string{"=name", "n"}, Rows: [][]json.RawMessage{{json.RawMessage(cell), json.RawMessage("1")}}}); err != nil {
			t.Fatal(err)
		}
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
	if err := QueryJSON(&out, table); err != nil || out.String() != `{"id":1,"a\"b":{"x":null}}`+"\n" {
		t.Errorf("got %s, %v", &out, err)
	}
}
