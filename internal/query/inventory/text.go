package inventory

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/internal/query/inventory/database"
)

// Hit is an instance whose address, ID or ARN has a text, or had it.
type Hit struct {
	// VersionID and Until are set only if it is in the past. Until is zero if its workspace was deleted at its source, or cannot be read.
	api.Found
	// Removed is set if the address left the state at Until. Otherwise it got another ID or ARN.
	Removed bool
}

// Hits is a part of the answer to a search for a text.
type Hits struct {
	Now, Past []Hit
	// Incomplete gives the reasons for which something may be missing.
	Incomplete []string
}

// FindText returns up to limit hits after skip others, those of the present first. Without the index, it reads the current versions.
func (r Reader) FindText(ctx context.Context, scope pattern.Set, text string, skip, limit int) (Hits, error) {
	hits, failure := textQuestion.ask(ctx, r.Location, textInput{scope, text, skip, limit})
	if failure == nil || ctx.Err() != nil {
		return hits, failure
	}
	hits = Hits{Incomplete: []string{"the past was not searched: " + failure.Error()}}
	m, err := inspect.NewMatcher(api.Search{Text: text, Workspaces: "*"})
	if err != nil {
		return hits, err
	}
	var unread []api.Found
	for found, err := range r.History.Find(ctx, scope, m) {
		switch {
		case err != nil:
			return hits, err
		case found.Skipped != "":
			unread = append(unread, found)
		case skip > 0:
			skip--
		default:
			hits.Now = append(hits.Now, Hit{Found: found})
		}
		if len(hits.Now) == limit {
			break
		}
	}
	if len(unread) > 0 {
		hits.Incomplete = append(hits.Incomplete, fmt.Sprintf("%d of the workspaces could not be fully searched, such as %s: %s", len(unread), unread[0].Workspace, unread[0].Skipped))
	}
	return hits, nil
}

type textInput struct {
	Scope       pattern.Set
	Text        string
	Skip, Limit int
}

var textQuestion = question[textInput, Hits]{"text", 15 * time.Second, (*indexer).findText}

// hasText is the condition that a row matches parameter 2.
func hasText(row string) string {
	return strings.ReplaceAll(`(r.address LIKE ?2 ESCAPE '\' OR r.id LIKE ?2 ESCAPE '\' OR r.arn LIKE ?2 ESCAPE '\') AND r.kind != 0 AND r.action != 'removed'`, "r.", row+".")
}

// nextRow selects, as j, the row that follows the row i.
const nextRow = `SELECT 1 FROM _item j INDEXED BY _item_by_address WHERE j.workspace = i.workspace AND j.address_hash = i.address_hash AND j.version = i.until
	AND j.address = i.address AND j.deposed_key IS i.deposed_key`

// textQuery reads the table once, in its own order, which keeps a workspace's rows together. Of the rows
// in which an instance went on matching, it takes the last.
func textQuery() string {
	return `SELECT i.n, i.until IS NULL AND w.skipped IS NULL AND NOT w.deleted_at_source FROM _item i NOT INDEXED CROSS JOIN _workspace w ON w.n = i.workspace
		WHERE ` + inScope("i.workspace") + " AND " + hasText("i") + " AND (i.until IS NULL OR NOT EXISTS (" + nextRow + " AND " + hasText("j") + "))"
}

func (in *indexer) findText(ctx context.Context, input textInput) (hits Hits, err error) {
	hits.Incomplete, err = in.withGaps(ctx, input.Scope, reach{past: true}, func() error {
		return in.db.Read(ctx, func(tx *sql.Tx) error {
			now, past, err := matchingRows(ctx, tx, input)
			rows := slices.Concat(now, past)
			for n := input.Skip; err == nil && n < min(len(rows), input.Skip+input.Limit); n++ {
				var hit Hit
				if hit, err = readHit(tx, rows[n]); n < len(now) {
					hit.VersionID = ""
					hits.Now = append(hits.Now, hit)
				} else {
					hits.Past = append(hits.Past, hit)
				}
			}
			return err
		})
	})
	return hits, err
}

// matchingRows stops once it has enough of the present.
func matchingRows(ctx context.Context, tx *sql.Tx, input textInput) (now, past []int64, _ error) {
	numbers, err := numbersOf(tx, input.Scope)
	if err != nil {
		return nil, nil, err
	}
	var n int64
	var present bool
	like := "%" + strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`).Replace(input.Text) + "%"
	err = database.Each(tx, textQuery(), []any{numbers, like}, []any{&n, &present}, func() error {
		if present {
			now = append(now, n)
		} else {
			past = append(past, n)
		}
		if len(now)-input.Limit >= input.Skip {
			return errPageFull
		}
		return ctx.Err()
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return now, past, err
}

// readHit gives the last version that had the row as its VersionID.
func readHit(tx *sql.Tx, n int64) (hit Hit, _ error) {
	const row = `SELECT w.name, i.address, coalesce(i.deposed_key, ''), k.type, coalesce(i.id, ''), coalesce(i.arn, ''), coalesce(v.id, ''), u.time,
			EXISTS (` + nextRow + ` AND j.action = 'removed')
		FROM _item i JOIN _workspace w ON w.n = i.workspace JOIN _kind k ON k.n = i.kind LEFT JOIN _version u ON u.n = i.until
			LEFT JOIN _version v ON v.n = coalesce(u.before, w.hidden_with) WHERE i.n = ?`
	var name workspaceName
	var until storedTime
	err := tx.QueryRow(row, n).Scan(&name, &hit.Address, &hit.DeposedKey, &hit.Type, &hit.ID, &hit.ARN, &hit.VersionID, &until, &hit.Removed)
	hit.Workspace, hit.Until = name.Workspace, until.Time
	return hit, err
}
