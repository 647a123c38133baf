// Package backfill brings past versions into statemill from the platform, a folder or a bucket,
// follows the platform for new ones, and replays a history onto the platform.
//
// A backfill keeps no state of its own. Every version has an ID that its source determines, and
// the server says which IDs it has.
package backfill

import (
	"context"
	"io"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Source is somewhere that history is kept.
type Source interface {
	// List returns every version, each workspace's newest first. It downloads no state. Whatever
	// part of the source cannot be read is an item that has failed.
	List(ctx context.Context) ([]*Item, error)
}

// Outcome is what a backfill did with a version.
type Outcome string

// The outcomes.
const (
	// Remaining means that the version has yet to be loaded.
	Remaining Outcome = ""
	Loaded    Outcome = "loaded"
	// Present means that the server had the version already.
	Present Outcome = "present"
	Skipped Outcome = "skipped"
	Failed  Outcome = "failed"
)

// Reasons for a skip, besides the platform's own statuses.
const (
	skipDeleted   = "deleted"
	skipEmpty     = "empty"
	skipDuplicate = "duplicate"
)

// skip is an error that says why a version has no state to load.
type skip string

func (s skip) Error() string { return string(s) }

// Item is one version in a source, and what has become of it.
type Item struct {
	ingest.Past
	Outcome Outcome
	// Err says why the item was skipped or failed.
	Err error

	// digest is the state's SHA-256, if it is known without a download.
	digest string
	open   func(context.Context) (io.ReadCloser, error)
	// findPins, if set, is asked for Pins only if the version is to be loaded.
	findPins func(context.Context) (schemacache.Pins, error)
	// outbound maps the digests of what statemill sends to the platform to those versions' IDs.
	outbound map[string]string

	// storedAs is the version's ID on the server, which differs if it got there another way.
	storedAs string
	render   api.Render

	// hasJSON and takesJSON are what the platform said of the version.
	hasJSON, takesJSON bool
	attachment         attachment
}

// end records an error as a skip or a failure.
func (it *Item) end(err error) *Item {
	it.Outcome, it.Err = Failed, err
	if _, skipped := err.(skip); skipped { //nolint:errorlint // A skip is never wrapped.
		it.Outcome = Skipped
	}
	return it
}

func (it *Item) stored() bool { return it.Outcome == Loaded || it.Outcome == Present }

// Select returns the items that have an outcome.
func Select(items []*Item, outcome Outcome) []*Item {
	return filter(items, func(it *Item) bool { return it.Outcome == outcome })
}

func filter(items []*Item, keep func(*Item) bool) (kept []*Item) {
	for _, it := range items {
		if keep(it) {
			kept = append(kept, it)
		}
	}
	return kept
}

// groupBy splits items by a key, and keeps their order.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, it := range items {
		n, seen := index[key(it)]
		if !seen {
			n, groups = len(groups), append(groups, nil)
			index[key(it)] = n
		}
		groups[n] = append(groups[n], it)
	}
	return groups
}

func byWorkspace(items []*Item) [][]*Item {
	return groupBy(items, func(it *Item) string { return it.Workspace.String() })
}
