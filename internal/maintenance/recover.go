package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// Recovered is what recovery did for one workspace.
type Recovered struct {
	Workspace events.Workspace `json:"workspace"`
	// Versions counts the stored versions, Restored the live ones that the ledger lacked, and Queued
	// those that had yet to be rendered.
	Versions int `json:"versions"`
	Restored int `json:"restored"`
	Queued   int `json:"queued"`
	// Head is empty for a workspace that has only history.
	Head string `json:"head,omitempty"`
}

// Recover puts what the blob store knows back in the ledger and the queues. It is safe to repeat.
// Pins, tokens and receipts never left the blob store, and publishers find their place by the receipts.
func Recover(ctx context.Context, l *ledger.Ledger, cat *catalog.Catalog, done func(Recovered)) error {
	for ws, err := range cat.Workspaces(ctx, events.Workspace{}) {
		if err != nil {
			return err
		}
		result, err := recoverWorkspace(ctx, l, cat, ws)
		if err != nil {
			return fmt.Errorf("recovering %s: %w", ws, err)
		}
		if result.Versions > 0 {
			done(result)
		}
	}
	return nil
}

func recoverWorkspace(ctx context.Context, l *ledger.Ledger, cat *catalog.Catalog, ws events.Workspace) (Recovered, error) {
	stored, tombstoned, err := listVersions(ctx, cat, ws)
	if err == nil {
		err = parallel.ForEach(ctx, concurrency, tombstoned, cat.Erase)
	}
	result := Recovered{Workspace: ws, Versions: len(stored)}
	if err != nil {
		return result, err
	}
	live := slices.DeleteFunc(slices.Clone(stored), func(v record.Version) bool { return !v.Live() })
	slices.Reverse(live)
	if result.Restored, err = restore(ctx, l, cat, ws, live); err != nil {
		return result, err
	}
	if len(live) > 0 {
		result.Head = live[len(live)-1].ID
	}

	var queued atomic.Int64
	err = parallel.ForEach(ctx, concurrency, stored, func(ctx context.Context, v record.Version) error {
		render, err := cat.Render(ctx, v)
		if render != nil || err != nil && !errors.Is(err, record.ErrCorrupt) {
			return err
		}
		queued.Add(1)
		return l.Enqueue(ctx, ledger.QueueFor(v), v)
	})
	result.Queued = int(queued.Load())
	return result, err
}

func restore(ctx context.Context, l *ledger.Ledger, cat *catalog.Catalog, ws events.Workspace, live []record.Version) (int, error) {
	if len(live) == 0 {
		return 0, nil
	}
	receipt, err := cat.Receipt(ctx, live[len(live)-1])
	if err == nil && receipt == nil {
		// A publish may have been under way, so the publisher must ask the platform before it sends.
		err = l.Cursor(ws).Update(ctx, func(c *record.Cursor) error {
			c.InDoubt = true
			return nil
		})
	}
	if err != nil {
		return 0, err
	}
	head, err := l.Peek(ctx, ws)
	if err != nil {
		return 0, err
	}
	return l.Restore(ctx, head, live)
}
