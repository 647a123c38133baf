package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// Recovered is what recovery did for one workspace.
type Recovered struct {
	Workspace events.Workspace
	// Versions counts the stored versions, Restored the live ones that the ledger lacked, and Queued
	// those that had yet to be rendered.
	Versions, Restored, Queued int
	// Head is empty for a workspace that has only history.
	Head string
	// Findings are the damage that recovery repaired, and the losses that remain.
	Findings []api.Finding
}

// Recover writes the ledger again from the blob store, and queues what is not rendered. It is safe to
// repeat. Pins, tokens and receipts never left the blob store, and publishers find their place by the
// receipts. Damage in one workspace does not stop it, and never makes an older version the head.
func Recover(ctx context.Context, l *ledger.Ledger, cat *catalog.Catalog, done func(Recovered)) error {
	workspaces, err := allWorkspaces(ctx, l, cat)
	if err != nil {
		return err
	}
	// What only the old ledger knows is saved first.
	recoveries := make([]*recovery, len(workspaces))
	for i, ws := range workspaces {
		recoveries[i] = &recovery{workspace: workspace{l, cat, ws}, result: Recovered{Workspace: ws}}
		if err := recoveries[i].saveRecords(ctx); err != nil {
			return fmt.Errorf("recovering %s: %w", ws, err)
		}
	}
	if err := l.Reset(ctx); err != nil {
		return err
	}
	for _, r := range recoveries {
		if err := r.restore(ctx); err != nil {
			return fmt.Errorf("recovering %s: %w", r.ws, err)
		}
		if r.result.Versions > 0 {
			done(r.result)
		}
	}
	return nil
}

type recovery struct {
	workspace
	result Recovered
	// heldLock is the old ledger's, unless that ledger was behind.
	heldLock *record.Lock
}

// saveRecords repairs the records that the old ledger or the raw state can, so that the blob store has every version.
func (r *recovery) saveRecords(ctx context.Context) error {
	c := &checker{workspace: r.workspace, historyQueued: true}
	if err := c.load(ctx); err != nil {
		return err
	}
	var previous uint64
	for _, v := range c.stored.versions {
		if v.files.Deleted {
			continue
		}
		if v.Live() {
			v.Number = max(v.Number, previous+1) // The publisher needs rising numbers, whatever a record says.
			previous = v.Number
		}
		c.readContent = v.ID == c.newestLive.ID
		problems, err := c.checkVersion(ctx, v)
		if err != nil {
			return err
		}
		for _, p := range problems {
			switch {
			case p.loses && v.inLedger != nil:
				err = r.catalog.ReplaceVersion(ctx, v.Version) // The loss must outlive the old ledger.
			case p.loses:
			case p.fix == nil:
				continue // The new ledger ends it.
			default:
				err, p.Finding = p.fix(ctx), p.repaired()
			}
			if err != nil {
				return err
			}
			r.result.Findings = append(r.result.Findings, p.Finding)
		}
		if v.Live() && !v.hasLedgerEntry && v.SHA256 != "" {
			r.result.Restored++
		}
	}
	head, err := r.ledger.WritableHead(ctx, r.ws)
	if err == nil && (head.Version != nil && head.Version.ID == c.newestLive.ID || !c.newestLive.Live()) {
		r.heldLock = head.Lock
	}
	return catalog.UnlessDamage(err)
}

func (r *recovery) restore(ctx context.Context) error {
	stored, err := r.readContents(ctx)
	if err != nil {
		return err
	}
	// A version whose record is still unreadable has lost its raw state too. If it is the newest, the
	// ledger stays behind the blob store, and serves no head until the loss is accepted.
	var live []record.Version
	for _, v := range stored.live() {
		r.result.Head = v.ID
		if v.recorded != nil {
			live = append(live, v.Version)
		}
	}
	if err := r.ledger.Restore(ctx, r.ws, live, r.heldLock); err != nil {
		return err
	}
	var versions, queued atomic.Int64
	err = parallel.ForEach(ctx, concurrency, stored.versions, func(ctx context.Context, v *version) error {
		if v.files.Deleted {
			return r.catalog.Erase(ctx, v.Version, v.files.Entries)
		}
		versions.Add(1)
		render, err := r.catalog.Render(ctx, v.Version)
		if render != nil || v.recorded == nil || catalog.UnlessDamage(err) != nil {
			return catalog.UnlessDamage(err)
		}
		queued.Add(1)
		eventID := ""
		if v.Live() {
			eventID = v.FirstEventID() // NATS has lost the job that would have announced it.
		}
		return r.ledger.Queues.EnqueueWithEvent(ctx, queue.For(v.Version), v.Version, eventID)
	})
	r.result.Versions, r.result.Queued = int(versions.Load()), int(queued.Load())
	if err != nil || len(live) == 0 {
		return err
	}
	// With no receipt, a publish may have been under way, so the publisher must ask the platform before it sends.
	receipt, err := r.catalog.Receipt(ctx, live[len(live)-1])
	return cmp.Or(catalog.UnlessDamage(err), r.resetCursor(ctx, receipt == nil))
}
