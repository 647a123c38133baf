package inventory

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/pkg/events"
)

func (w *writer) provider(workspace int64, p inspect.Provider) {
	var pinTime string
	if !p.PinTime.IsZero() {
		pinTime = formatTime(p.PinTime)
	}
	w.exec(`INSERT OR REPLACE INTO _provider (workspace, provider, common_address, version, chosen, also_fit, guess, fits, pinned, pin_source, pin_time, origin)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		workspace, p.Provider, inspect.CommonAddress(p.Provider), orNull(p.Version), orNull(p.Chosen), alsoFit(p), p.Guess, jsonText(p.Fits()),
		orNull(p.Pinned()), orNull(p.PinSource), orNull(pinTime), jsonText(p))
}

func alsoFit(p inspect.Provider) string { return jsonText(append([]string{}, p.AlsoFit...)) }

// refreshProviders names the releases again in the rows that a condition selects. It reads no state.
// It returns the workspaces for which that is not enough, because only the current state can tell whether a new release fits.
func (in *indexer) refreshProviders(ctx context.Context, snapshot *schemaSnapshot, condition string, args ...any) (toRead []events.Workspace, _ error) {
	type user struct {
		n    int64
		name workspaceName
	}
	users := map[string][]user{}
	var row user
	var origin string
	const guesses = "SELECT w.n, w.name, p.origin FROM _provider p JOIN _workspace w ON w.n = p.workspace WHERE p.guess AND "
	err := in.db.Each(ctx, guesses+condition, args, []any{&row.n, &row.name, &origin}, func() error {
		users[origin] = append(users[origin], row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	changed := map[string]inspect.Provider{}
	for origin, rows := range users {
		var p inspect.Provider
		if err := json.Unmarshal([]byte(origin), &p); err != nil {
			return nil, err
		}
		holds, err := snapshot.schemas.Holds(ctx, p.Basis)
		if holds {
			err = snapshot.schemas.Refresh(ctx, &p.Origin)
		}
		switch {
		case unlessSchemaDamage(err) != nil:
			return nil, err
		case !holds:
			for _, row := range rows {
				toRead = append(toRead, row.name.Workspace)
			}
		case jsonText(p) != origin:
			changed[origin] = p
		}
	}
	if len(changed) == 0 {
		return toRead, nil
	}
	return toRead, in.db.Write(ctx, func(tx *sql.Tx) error {
		w := newWriter(tx)
		for origin, p := range changed {
			for _, row := range users[origin] {
				// An update may have replaced the row meanwhile.
				w.exec("UPDATE _provider SET version = ?, also_fit = ?, fits = ?, origin = ? WHERE workspace = ? AND provider = ? AND origin = ?",
					orNull(p.Version), alsoFit(p), jsonText(p.Fits()), jsonText(p), row.n, p.Provider, origin)
			}
		}
		return w.err
	})
}
