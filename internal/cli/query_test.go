package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

func TestTheHelpOfQueryHasEveryViewAndItsExamplesRun(t *testing.T) {
	t.Parallel()
	server, help := servertest.NewIndexed(t).Client, new(queryCmd).Help()
	views, err := server.Query(t.Context(), "SELECT name FROM sqlite_schema WHERE type = 'view'")
	ledgertest.Must(t, err)
	words := regexp.MustCompile(`\w+`).FindAllString(help, -1)
	for _, row := range views.Rows {
		view := strings.Trim(string(row[0]), `"`)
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
