package inventory

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/internal/query/inventory/database"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Log is history's, reading only the versions that matter if the index knows them.
func (r Reader) Log(ctx context.Context, ws events.Workspace, address string, backlog inspect.Backlog) iter.Seq2[api.LogEntry, error] {
	answer, err := logQuestion.ask(ctx, r.Location, logInput{ws, address})
	if err != nil || !answer.Known {
		return r.History.Log(ctx, ws, address, backlog)
	}
	line := iters.Map(iters.Of(answer.Versions, nil), func(v record.Version) (*catalog.Listed, error) { return &catalog.Listed{Version: v}, nil })
	return r.History.LogAmong(ctx, ws, line, address, backlog)
}

type logInput struct {
	Workspace events.Workspace
	Address   string
}

type logAnswer struct {
	Known bool
	// Versions is newest first.
	Versions []record.Version
}

var logQuestion = question[logInput, logAnswer]{"log", 5 * time.Second, (*indexer).versionsThatMatter}

// isCurrent reports whether the index has caught up with a workspace.
func (in *indexer) isCurrent(ctx context.Context, ws events.Workspace) (bool, error) {
	behind, err := in.behindNow(ctx, func(other events.Workspace) bool { return other == ws })
	return err == nil && len(behind) == 0, err
}

// within is the condition for a row whose address is parameter 2, or beneath it.
const within = "substr(i.address, 1, length(?2)) = ?2 AND substr(i.address, length(?2) + 1, 1) IN ('', '.', '[')"

func (in *indexer) versionsThatMatter(ctx context.Context, input logInput) (answer logAnswer, err error) {
	if current, err := in.isCurrent(ctx, input.Workspace); !current {
		return answer, err
	}
	// Damage is met anew, as is a state that only the index finds too large.
	const usable = "SELECT count(*) FROM _workspace w WHERE name = ? AND complete AND NOT EXISTS (SELECT 1 FROM _version WHERE workspace = w.n AND NOT aside AND fault > ?)"
	const versions = `WITH w AS (SELECT n FROM _workspace WHERE name = ?1),
		changed AS (SELECT DISTINCT i.version AS n FROM w CROSS JOIN _item i ON i.workspace = w.n WHERE ` + within + ` AND i.action != '')
		SELECT record FROM _version WHERE n IN (
			SELECT n FROM changed UNION SELECT before FROM changed JOIN _version USING (n)
			UNION SELECT v.n FROM w JOIN _version v ON v.workspace = w.n WHERE v.skipped IS NOT NULL AND NOT v.aside
		) ORDER BY position`
	err = in.db.Read(ctx, func(tx *sql.Tx) error {
		if err := tx.QueryRow(usable, input.Workspace.String(), int(faultRefused)).Scan(&answer.Known); !answer.Known {
			return err
		}
		var text sql.RawBytes
		return database.Each(tx, versions, []any{input.Workspace.String(), input.Address}, []any{&text}, func() error {
			answer.Versions = append(answer.Versions, record.Version{})
			return json.Unmarshal(text, &answer.Versions[len(answer.Versions)-1])
		})
	})
	return answer, err
}

// Summary is history's, with the counts that the index has.
func (r Reader) Summary(ctx context.Context, ws events.Workspace) iter.Seq2[api.LogEntry, error] {
	return r.History.Summary(ctx, ws, r.Counts(ctx, ws))
}

// Counts gives From and Counts by a version's ID. It gives none if the index is off, down or behind.
func (r Reader) Counts(ctx context.Context, ws events.Workspace) map[string]api.LogEntry {
	known, _ := countsQuestion.ask(ctx, r.Location, ws)
	return known
}

var countsQuestion = question[events.Workspace, map[string]api.LogEntry]{"counts", 5 * time.Second, (*indexer).counts}

func (in *indexer) counts(ctx context.Context, ws events.Workspace) (map[string]api.LogEntry, error) {
	if current, err := in.isCurrent(ctx, ws); !current {
		return nil, err
	}
	const compared = `SELECT v.id, coalesce(b.id, ''), v.added, v.changed, v.removed, v.moved, v.outputs
		FROM _workspace w JOIN _version v ON v.workspace = w.n LEFT JOIN _version b ON b.n = v.before WHERE w.name = ? AND v.before IS NOT NULL`
	known := map[string]api.LogEntry{}
	var id, from string
	var c api.Counts
	return known, in.db.Read(ctx, func(tx *sql.Tx) error {
		return database.Each(tx, compared, []any{ws.String()}, []any{&id, &from, &c.Added, &c.Changed, &c.Removed, &c.Moved, &c.Outputs}, func() error {
			known[id] = api.LogEntry{From: from, Counts: new(c)}
			return nil
		})
	})
}
