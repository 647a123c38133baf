package index

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/history"
)

// Query runs a user's SQL, which sees every workspace.
func (r Reader) Query(ctx context.Context, text string) (api.Table, error) {
	return sqlQuestion.ask(ctx, r.Location, text)
}

var sqlQuestion = question[string, api.Table]{"query", time.Minute, (*indexer).query}

func (in *indexer) query(ctx context.Context, text string) (api.Table, error) {
	behind, checkErr := in.behindAfterWaiting(ctx, everything.covers)
	// What is lacking is read first, so that it cannot have been made good between the query and the reading.
	var lacking []string
	err := in.db.Read(ctx, func(tx *sql.Tx) (err error) {
		lower := strings.ToLower(text)
		lacking, err = describeGaps(tx, strings.Contains(lower, "resource_history") || strings.Contains(lower, "versions"))
		return err
	})
	if err != nil {
		return api.Table{}, err
	}
	table, err := in.db.Query(ctx, text, in.QueryTimeout)
	// A workspace that is being read again lacks some rows meanwhile.
	for ws, t := range in.backlog.behind(everything.covers) {
		if t.partial {
			behind[ws] = t
		}
	}
	if checkErr != nil {
		table.Incomplete = append(table.Incomplete, cannotCheck)
	}
	if len(behind) > 0 {
		table.Incomplete = append(table.Incomplete, fmt.Sprintf("the index has not caught up with %d of the workspaces; `statemill status` shows its progress", len(behind)))
	}
	table.Incomplete = append(table.Incomplete, lacking...)
	return table, err
}

// gap is a reason that the views may lack something. Its query counts where, and gives an example.
type gap struct {
	inThePast     bool
	query, format string
}

var gaps = []gap{
	{false, "SELECT count(*), min(name) FROM _workspace WHERE (NOT complete OR skipped IS NOT NULL) AND skipped IS NOT NULL",
		"the current version cannot be read in %d of the workspaces, such as %s; the column workspaces.skipped says why"},
	{false, `SELECT count(*), min(w.name) FROM _version v INDEXED BY _version_doubtful JOIN _workspace w ON w.n = v.workspace AND w.current = v.n
		WHERE (v.skipped IS NOT NULL OR v.fidelity = 'partial') AND v.fidelity = 'partial'`,
		"a schema is missing for %d of the workspaces, such as %s, so some attributes are hidden; run `" + api.FetchMissingCommand + "`"},
	{false, fmt.Sprintf(`SELECT count(DISTINCT w.n), min(w.name) FROM _item i INDEXED BY _item_doubtful JOIN _workspace w ON w.n = i.workspace
		WHERE i.doubt > 0 AND i.doubt = %d`, history.TooLarge),
		"something is too large for the index in %d of the workspaces, such as %s, so its attributes or its value are NULL"},
	{true, `SELECT count(*), min(w.name || '@' || v.id) FROM _version v INDEXED BY _version_doubtful JOIN _workspace w ON w.n = v.workspace
		WHERE (v.skipped IS NOT NULL OR v.fidelity = 'partial') AND v.n != w.current AND NOT v.aside`,
		"%d of the older versions, such as %s, cannot be read or lack a schema; see the columns versions.skipped and versions.fidelity"},
}

func describeGaps(tx *sql.Tx, withThePast bool) (found []string, _ error) {
	for _, g := range gaps {
		var count int
		var example sql.NullString
		if g.inThePast && !withThePast {
			continue
		}
		if err := tx.QueryRow(g.query).Scan(&count, &example); err != nil {
			return nil, err
		}
		if count > 0 {
			found = append(found, fmt.Sprintf(g.format, count, example.String))
		}
	}
	return found, nil
}
