package inventory

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/query/inventory/database"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// The questions about one workspace's past. Each fails unless the index knows the whole of it.
var (
	logQuestion     = question[addressInput, []record.Version]{"log", 5 * time.Second, (*indexer).versionsThatMatter}
	addressQuestion = question[addressInput, []api.LogEntry]{"address", 5 * time.Second, (*indexer).changesAt}
	countsQuestion  = question[events.Workspace, map[string]api.LogEntry]{"counts", 5 * time.Second, (*indexer).counts}
)

type addressInput struct {
	Workspace events.Workspace
	Address   string
	Limit     int
}

// VersionsThatMatter lists, newest first, the versions that changed anything at or beneath an address, those before them,
// and those that cannot be read.
func (c Client) VersionsThatMatter(ctx context.Context, ws events.Workspace, address string) ([]record.Version, error) {
	return logQuestion.ask(ctx, c, addressInput{Workspace: ws, Address: address})
}

func (in *indexer) versionsThatMatter(ctx context.Context, input addressInput) (found []record.Version, err error) {
	const versions = `WITH changed AS (SELECT DISTINCT version AS n FROM _item WHERE workspace = ?1 AND action != ''
			AND substr(address, 1, length(?2)) = ?2 AND substr(address, length(?2) + 1, 1) IN ('', '.', '['))
		SELECT record FROM _version WHERE n IN (
			SELECT n FROM changed UNION SELECT before FROM changed JOIN _version USING (n) UNION ` + unreadable + `
		) ORDER BY position`
	err = in.readWhole(ctx, input.Workspace, func(tx *sql.Tx, workspace int64) error {
		var text sql.RawBytes
		return database.Each(tx, versions, []any{workspace, input.Address}, []any{&text}, func() error {
			found = append(found, record.Version{})
			return json.Unmarshal(text, &found[len(found)-1])
		})
	})
	return found, err
}

// unreadable selects the versions on the line of workspace number ?1 that cannot be read.
const unreadable = "SELECT n FROM _version WHERE workspace = ?1 AND skipped IS NOT NULL AND NOT aside"

// ChangesAt lists, newest first, the first limit versions that changed exactly one address or cannot be read.
// Only what was changed or moved has attributes.
func (c Client) ChangesAt(ctx context.Context, ws events.Workspace, address string, limit int) ([]api.LogEntry, error) {
	return addressQuestion.ask(ctx, c, addressInput{ws, address, limit})
}

func (in *indexer) changesAt(ctx context.Context, input addressInput) (entries []api.LogEntry, err error) {
	const at = "i.workspace = ?1 AND i.address_hash = ?2 AND i.address = ?3"
	const versions = "SELECT n FROM _version WHERE n IN (SELECT i.version FROM _item i WHERE " + at + " AND i.action != '' UNION " + unreadable + ") ORDER BY position LIMIT ?4"
	err = in.readWhole(ctx, input.Workspace, func(tx *sql.Tx, workspace int64) error {
		var n int64
		hash := addressHash(input.Address)
		return database.Each(tx, versions, []any{workspace, hash, input.Address, input.Limit}, []any{&n}, func() error {
			entry, err := readHeading(tx, n)
			if err == nil {
				entry.Changes, err = readChanges(tx, at+" AND i.version = ?4", workspace, hash, input.Address, n)
			}
			entries = append(entries, entry)
			return err
		})
	})
	return entries, err
}

// Counts gives From and Counts by a version's ID.
func (c Client) Counts(ctx context.Context, ws events.Workspace) (map[string]api.LogEntry, error) {
	return countsQuestion.ask(ctx, c, ws)
}

func (in *indexer) counts(ctx context.Context, ws events.Workspace) (map[string]api.LogEntry, error) {
	const compared = `SELECT v.id, coalesce(b.id, ''), v.added, v.changed, v.removed, v.moved, v.outputs
		FROM _version v LEFT JOIN _version b ON b.n = v.before WHERE v.workspace = ? AND v.before IS NOT NULL`
	known := map[string]api.LogEntry{}
	var id, from string
	var c api.Counts
	return known, in.readWhole(ctx, ws, func(tx *sql.Tx, workspace int64) error {
		return database.Each(tx, compared, []any{workspace}, []any{&id, &from, &c.Added, &c.Changed, &c.Removed, &c.Moved, &c.Outputs}, func() error {
			known[id] = api.LogEntry{From: from, Counts: new(c)}
			return nil
		})
	})
}
