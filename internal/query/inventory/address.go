package inventory

import (
	"context"
	"database/sql"
	"iter"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/query/inventory/database"
	"github.com/statemill/statemill/pkg/events"
)

// ChangesAt yields, newest first, at least the first limit versions that changed exactly one address or cannot be read.
// Only what was changed or moved is sure to have attributes. If the index does not know the workspace, it reads every version.
func (r Reader) ChangesAt(ctx context.Context, ws events.Workspace, address string, limit int) iter.Seq2[api.LogEntry, error] {
	answer, err := addressQuestion.ask(ctx, r.Location, addressInput{ws, address, limit})
	if err == nil && answer.Known {
		return iters.Of(answer.Entries, nil)
	}
	return iters.Map(r.History.Log(ctx, ws, address, func() <-chan struct{} { return nil }), func(entry api.LogEntry) (*api.LogEntry, error) {
		entry.Changes = slices.DeleteFunc(entry.Changes, func(c api.Change) bool { return c.Address != address })
		if len(entry.Changes) == 0 && entry.Skipped == "" {
			return nil, nil
		}
		return &entry, nil
	})
}

type addressInput struct {
	Workspace events.Workspace
	Address   string
	Limit     int
}

type addressAnswer struct {
	Known   bool
	Entries []api.LogEntry
}

var addressQuestion = question[addressInput, addressAnswer]{"address", 5 * time.Second, (*indexer).changesAt}

func (in *indexer) changesAt(ctx context.Context, input addressInput) (answer addressAnswer, _ error) {
	if behind, err := in.behindAfterWaiting(ctx, func(ws events.Workspace) bool { return ws == input.Workspace }); err != nil || len(behind) > 0 {
		return answer, err
	}
	const at = "i.workspace = ?1 AND i.address_hash = ?2 AND i.address = ?3"
	const versions = `SELECT n FROM _version WHERE n IN (SELECT i.version FROM _item i WHERE ` + at + ` AND i.action != ''
		UNION SELECT n FROM _version WHERE workspace = ?1 AND skipped IS NOT NULL AND NOT aside) ORDER BY position LIMIT ?4`
	err := in.db.Read(ctx, func(tx *sql.Tx) error {
		var workspace, n int64
		err := tx.QueryRow("SELECT coalesce(max(n), 0) FROM _workspace WHERE name = ? AND complete AND hidden_with != 0", input.Workspace.String()).Scan(&workspace)
		if answer.Known = workspace != 0; !answer.Known {
			return err
		}
		hash := addressHash(input.Address)
		return database.Each(tx, versions, []any{workspace, hash, input.Address, input.Limit}, []any{&n}, func() error {
			entry, err := readHeading(tx, n)
			if err == nil {
				entry.Changes, err = readChanges(tx, at+" AND i.version = ?4", workspace, hash, input.Address, n)
			}
			answer.Entries = append(answer.Entries, entry)
			return err
		})
	})
	return answer, err
}
