package inventory

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/internal/query/inventory/database"
	"github.com/statemill/statemill/pkg/events"
)

// Use is one thing that workspaces use: a Terraform version, a provider's version, or a resource type.
type Use struct {
	Kind UseKind
	// Name is empty for Terraform, and Version for a type. Version is also empty if it is not known.
	Name, Version string
}

// UseKind says which of those a Use is.
type UseKind string

// The kinds of use.
const (
	UsesTerraform UseKind = "terraform"
	UsesProvider  UseKind = "provider"
	UsesType      UseKind = "type"
)

// Counted is a use, and how much of it there is. Only a type has Instances.
// A workspace counts for every version of a provider that may have written it, and Guesses says how many are not sure.
type Counted struct {
	Use
	Workspaces, Instances, Guesses int
}

// Guess is what is known of the version of a provider in a workspace.
type Guess struct {
	Workspace events.Workspace
	inspect.Provider
}

// Usage describes the current versions of the workspaces in scope.
type Usage struct {
	// Counts is in no order.
	Counts []Counted
	// Workspaces is those that have the use that was asked about.
	Workspaces []events.Workspace
	// Guesses is those of them that may use another version of the provider.
	Guesses []Guess
	// Incomplete gives the reasons for which something may be missing.
	Incomplete []string
}

// Usage counts every use, or lists the workspaces that have one.
func (c Client) Usage(ctx context.Context, scope pattern.Set, only *Use) (Usage, error) {
	return usageQuestion.ask(ctx, c, usageInput{scope, only})
}

type usageInput struct {
	Scope pattern.Set
	Only  *Use
}

var usageQuestion = question[usageInput, Usage]{"usage", 15 * time.Second, (*indexer).usage}

// useQueries each give a row for a workspace and a use. guess is an inspect.Provider, or NULL if the use is sure.
var useQueries = map[UseKind]string{
	UsesTerraform: "SELECT w.n AS workspace, '' AS name, coalesce(v.terraform_version, '') AS version, 0 AS instances, NULL AS guess FROM _workspace w JOIN _version v ON v.n = w.current",
	UsesProvider: `SELECT p.workspace, p.common_address AS name, coalesce(f.value, '') AS version, 0 AS instances, iif(p.guess AND f.value IS NOT NULL, p.origin, NULL) AS guess
		FROM _provider p LEFT JOIN json_each(p.fits) f`,
	UsesType: `SELECT i.workspace, k.type AS name, '' AS version, count(*) AS instances, NULL AS guess
		FROM _kind k CROSS JOIN _item i INDEXED BY _item_by_kind ON i.kind = k.n AND i.until IS NULL WHERE k.mode != '' GROUP BY k.n, i.workspace`,
}

func (in *indexer) usage(ctx context.Context, input usageInput) (usage Usage, err error) {
	usage.Incomplete, err = in.withGaps(ctx, input.Scope, reach{}, func() error {
		return in.db.Read(ctx, func(tx *sql.Tx) error {
			numbers, err := numbersOf(tx, input.Scope)
			for kind, query := range useQueries {
				from := " FROM (" + query + ") u CROSS JOIN _workspace w ON w.n = u.workspace WHERE w.skipped IS NULL AND NOT w.deleted_at_source AND " + inScope("w.n")
				switch {
				case err != nil:
				case input.Only == nil:
					row := Counted{Use: Use{Kind: kind}}
					err = database.Each(tx, "SELECT u.name, u.version, count(DISTINCT w.n), sum(u.instances), count(DISTINCT iif(u.guess IS NULL, NULL, w.n))"+from+" GROUP BY 1, 2",
						[]any{numbers}, []any{&row.Name, &row.Version, &row.Workspaces, &row.Instances, &row.Guesses}, func() error {
							usage.Counts = append(usage.Counts, row)
							return nil
						})
				case input.Only.Kind == kind:
					err = usage.list(tx, from, numbers, *input.Only)
				}
			}
			return err
		})
	})
	return usage, err
}

// list adds the workspaces that have a use.
func (usage *Usage) list(tx *sql.Tx, from string, numbers sql.NullString, use Use) error {
	if use.Kind == UsesProvider {
		use.Name = inspect.CommonAddress(use.Name)
	}
	var name workspaceName
	var guess sql.RawBytes
	query := "SELECT w.name, max(u.guess)" + from + " AND u.name = ?2 AND u.version = ?3 GROUP BY w.name"
	return database.Each(tx, query, []any{numbers, use.Name, use.Version}, []any{&name, &guess}, func() error {
		usage.Workspaces = append(usage.Workspaces, name.Workspace)
		if guess == nil {
			return nil
		}
		usage.Guesses = append(usage.Guesses, Guess{Workspace: name.Workspace})
		return json.Unmarshal(guess, &usage.Guesses[len(usage.Guesses)-1].Provider)
	})
}
