package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// deletionLock has a fixed ID, so that the next deletion can finish one that was interrupted.
const deletionLock = "statemill-delete"

// Why a deletion is refused.
var (
	ErrNothingStored = errors.New("has no versions")
	ErrLocked        = errors.New("the workspace is locked")
	ErrPublishing    = errors.New("a version is being published; try again in a moment")
	ErrChanged       = errors.New("the workspace has a new version since the plan was made; nothing was deleted")
)

// Deletion is a plan to delete a workspace, or its older versions.
type Deletion struct {
	// Summary says what Run removes.
	Summary api.Deletion

	ledger   *ledger.Ledger
	catalog  *catalog.Catalog
	ws       events.Workspace
	whole    bool
	versions []record.Version
	failures []record.Failure
}

// PlanDeletion chooses the versions written before a time or, with the zero time, the whole workspace.
func PlanDeletion(ctx context.Context, l *ledger.Ledger, cat *catalog.Catalog, ws events.Workspace, before time.Time) (*Deletion, error) {
	d := &Deletion{ledger: l, catalog: cat, ws: ws, whole: before.IsZero()}
	stored, tombstoned, err := listVersions(ctx, cat, ws)
	if err != nil {
		return nil, err
	}
	keep, err := d.versionsToKeep(ctx, stored)
	if err != nil {
		return nil, err
	}
	for _, v := range stored {
		switch why := keep[v.ID]; {
		case !d.whole && !v.Time.Before(before):
		case !d.whole && why != "":
			d.Summary.Kept = append(d.Summary.Kept, api.Kept{ID: v.ID, Why: why})
		default:
			d.versions = append(d.versions, v)
			if why == unpublished {
				d.Summary.Unpublished++
			}
		}
	}
	d.versions = append(d.versions, tombstoned...)
	slices.SortFunc(d.versions, func(a, b record.Version) int { return a.Time.Compare(b.Time) })
	planned := map[string]bool{}
	for _, v := range d.versions {
		planned[v.ID] = true
		d.Summary.Versions = append(d.Summary.Versions, api.Deleted{ID: v.ID, Serial: v.Serial, Time: v.Time, Size: v.Size})
	}
	for f, err := range cat.Failures(ctx, "") {
		if err != nil {
			return nil, err
		}
		if f.Workspace == ws && (d.whole || planned[f.VersionID] || f.VersionID == "" && f.Time.Before(before)) {
			d.failures = append(d.failures, f)
		}
	}
	d.Summary.Failures = len(d.failures)
	if len(stored)+len(tombstoned)+len(d.failures) == 0 {
		return d, d.requireLeftovers(ctx)
	}
	return d, nil
}

// requireLeftovers looks for what a workspace with no versions can have: a lock, pins, or a write that was cut short.
func (d *Deletion) requireLeftovers(ctx context.Context) error {
	head, err := d.ledger.Peek(ctx, d.ws)
	if err != nil || head.Lock != nil || head.Version != nil {
		return err
	}
	if stored, err := d.catalog.HasWorkspace(ctx, d.ws); err != nil || stored {
		return err
	}
	return fmt.Errorf("%s %w", d.ws, ErrNothingStored)
}

const unpublished = "it is waiting to be published"

// versionsToKeep says why some of the newest live versions must stay while the workspace does. They are all
// those from one version on, because only the ledger's oldest entries can be purged.
func (d *Deletion) versionsToKeep(ctx context.Context, stored []record.Version) (map[string]string, error) {
	patterns, _, err := d.ledger.PublishPatterns().Get(ctx)
	if err != nil {
		return nil, err
	}
	why := map[string]string{}
	for _, v := range stored {
		if !v.Live() {
			continue
		}
		receipt, err := d.catalog.Receipt(ctx, v)
		switch {
		case err != nil:
			return nil, err
		case patterns.Match(d.ws) && receipt == nil:
			why[v.ID] = unpublished
		case len(why) == 0:
			why[v.ID] = "it is the head"
		default:
			why[v.ID] = "publishing goes on from it"
		}
		if !patterns.Match(d.ws) || receipt != nil && receipt.Outcome != record.Skipped {
			break
		}
	}
	return why, nil
}

// Run deletes in the opposite order to a write: records, then the ledger, then the bytes. If it is
// interrupted, any later deletion in the workspace finishes removing the versions that have tombstones.
func (d *Deletion) Run(ctx context.Context, who string) error {
	if !d.whole {
		return d.remove(ctx, d.purgeOld)
	}
	if err := d.lock(ctx, who); err != nil {
		return err
	}
	err := d.remove(ctx, d.purgeAll)
	if err == nil {
		err = d.catalog.EraseWorkspace(ctx, d.ws)
	}
	if err != nil {
		return err
	}
	return d.unlock(ctx)
}

// lock keeps out writers and publishers. It uses Peek, because Head refuses a half-deleted workspace.
func (d *Deletion) lock(ctx context.Context, who string) error {
	head, err := d.ledger.Peek(ctx, d.ws)
	switch {
	case err != nil:
		return err
	case head.Lock != nil && head.Lock.ID != deletionLock:
		return fmt.Errorf("%w by %q (lock %q); wait, or run `terraform force-unlock`", ErrLocked, head.Lock.Who, head.Lock.ID)
	}
	if v := head.Version; v != nil && head.Lock == nil && !slices.ContainsFunc(d.versions, func(p record.Version) bool { return p.ID == v.ID }) {
		// If ingest stopped before it stored the record, the next plan has it.
		return cmp.Or(d.catalog.PutVersion(ctx, *v), ErrChanged)
	}
	now := time.Now().UTC()
	if err := d.ledger.SetLock(ctx, head, &record.Lock{ID: deletionLock, Operation: "delete", Who: who, Created: now}); err != nil {
		return err
	}
	err = d.ledger.Cursor(d.ws).Update(ctx, func(c *record.Cursor) error {
		if time.Now().Before(c.LeaseEnd) {
			return ErrPublishing
		}
		message := fmt.Sprintf("the workspace is being deleted; `statemill delete %s` finishes that", d.ws)
		c.Hold = &record.Hold{Reason: "deleting", Message: message, Stopped: true, Since: now}
		return nil
	})
	if errors.Is(err, ErrPublishing) && head.Lock == nil {
		return errors.Join(err, d.unlock(ctx))
	}
	return err
}

func (d *Deletion) unlock(ctx context.Context) error {
	return d.ledger.Change(ctx, d.ws, func(head ledger.Head) error {
		if head.Lock == nil || head.Lock.ID != deletionLock {
			return d.ledger.Confirm(ctx, head)
		}
		return d.ledger.SetLock(ctx, head, nil)
	})
}

func (d *Deletion) remove(ctx context.Context, purge func(context.Context) error) error {
	if err := parallel.ForEach(ctx, concurrency, d.versions, d.catalog.PutTombstone); err != nil {
		return err
	}
	if err := purge(ctx); err != nil {
		return err
	}
	if err := parallel.ForEach(ctx, concurrency, d.failures, func(ctx context.Context, f record.Failure) error { return d.catalog.DeleteFailure(ctx, f.ID) }); err != nil {
		return err
	}
	return parallel.ForEach(ctx, concurrency, d.versions, d.catalog.Erase)
}

func (d *Deletion) purgeOld(ctx context.Context) error {
	for _, v := range slices.Backward(d.versions) {
		if v.Live() {
			return d.ledger.PurgeBefore(ctx, d.ws, v.Number+1)
		}
	}
	return nil
}

// purgeAll empties the workspace's ledger, and resets its cursor.
func (d *Deletion) purgeAll(ctx context.Context) error {
	head, err := d.ledger.Peek(ctx, d.ws)
	if err != nil {
		return err
	}
	if err := d.ledger.PurgeAll(ctx, head); err != nil {
		return err
	}
	err = d.ledger.Cursor(d.ws).Update(ctx, func(c *record.Cursor) error {
		*c = record.Cursor{InDoubt: c.MayHoldLock()} // A publisher will release any such lock.
		return nil
	})
	if err != nil {
		return err
	}
	return d.ledger.Wake(ctx, d.ws)
}
