package maintenance

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
)

// version is all that is stored under one ID.
type version struct {
	// Version is the best record that there is: the stored one, the ledger's copy, or what its catalog entry says.
	record.Version
	files catalog.Files
	// recorded is the stored record. If it is nil, recordErr says whether it is missing or damaged.
	recorded  *record.Version
	recordErr error
	// inLedger is the ledger's copy of the record, from the version's own entry or from the head.
	inLedger       *record.Version
	hasLedgerEntry bool
}

// isOrphan reports whether the ID has only the blobs of a write that is under way, or was cut short.
func (v *version) isOrphan() bool {
	return !v.files.Deleted && !v.files.HasRecord && !v.files.HasRender && len(v.files.Entries) == 0 && v.inLedger == nil
}

// contents is what the blob store and the ledger hold of a workspace.
type contents struct {
	// versions are oldest first. orphans are not among them.
	versions, orphans []*version
	// ledgerErr is set if the ledger's entries are damaged, so that only some were read.
	ledgerErr error
}

// live returns the live versions that are not deleted, oldest first.
func (c contents) live() []*version {
	return slices.DeleteFunc(slices.Clone(c.versions), func(v *version) bool { return !v.Live() || v.files.Deleted })
}

// readContents reads every record. A damaged one is no error.
func (w workspace) readContents(ctx context.Context) (c contents, err error) {
	files, err := w.catalog.Files(ctx, w.ws)
	if err != nil {
		return c, err
	}
	byID := map[string]*version{}
	for id, f := range files {
		byID[id] = &version{files: *f}
	}
	// A record is written after its ledger entry, so reading in this order finds an entry for each.
	if err := w.addLedgerEntries(ctx, byID); catalog.IsDamage(err) {
		c.ledgerErr = err
	} else if err != nil {
		return c, err
	}
	all := slices.Collect(maps.Values(byID))
	if err := parallel.ForEach(ctx, concurrency, all, w.readRecord); err != nil {
		return c, err
	}
	slices.SortFunc(all, func(a, b *version) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Serial, b.Serial), cmp.Compare(a.ID, b.ID))
	})
	for _, v := range all {
		if v.isOrphan() {
			c.orphans = append(c.orphans, v)
		} else {
			c.versions = append(c.versions, v)
		}
	}
	inferNumbers(c.versions)
	return c, nil
}

func (w workspace) addLedgerEntries(ctx context.Context, byID map[string]*version) error {
	if w.ledger == nil {
		return nil
	}
	add := func(v record.Version) (err error) {
		if byID[v.ID] == nil {
			byID[v.ID] = &version{files: catalog.Files{ID: v.ID}}
			byID[v.ID].files.Deleted, err = w.catalog.IsDeleted(ctx, w.ws, v.ID)
		}
		byID[v.ID].inLedger = &v
		return err
	}
	// If the head's own entry is lost, a later lock's entry still has a copy.
	head, err := w.ledger.Peek(ctx, w.ws)
	if err == nil && head.Version != nil {
		err = add(*head.Version)
	}
	if err != nil {
		return err
	}
	for e, err := range w.ledger.Entries(ctx, w.ws, 0) {
		if err == nil {
			err = add(e.Version)
		}
		if err != nil {
			return err
		}
		byID[e.ID].hasLedgerEntry = true
	}
	return nil
}

func (w workspace) readRecord(ctx context.Context, v *version) error {
	read := w.catalog.Version
	if v.files.Deleted {
		read = w.catalog.Tombstone
	}
	v.recorded, v.recordErr = read(ctx, w.ws, v.files.ID)
	if catalog.UnlessDamage(v.recordErr) != nil {
		return v.recordErr
	}
	// NATS has its own checksums, and a record from the first release has none.
	v.Version = *cmp.Or(v.inLedger, v.recorded, &record.Version{Workspace: w.ws, ID: v.files.ID})
	if v.inLedger == nil && len(v.files.Entries) > 0 && !v.hasEntry() {
		entry := v.files.Entries[0]
		v.Time, v.Serial = entry.Time, entry.Serial
		if !entry.Live {
			v.Number = 0
		}
	}
	return nil
}

// hasEntry reports whether the catalog lists the version where its best record says.
func (v *version) hasEntry() bool {
	return slices.ContainsFunc(v.files.Entries, func(e catalog.Entry) bool { return e.Position == catalog.Position(v.Version) })
}

// inferNumbers numbers the versions that only their catalog entries say are live, from their neighbours.
func inferNumbers(oldestFirst []*version) {
	live := slices.DeleteFunc(slices.Clone(oldestFirst), func(v *version) bool {
		return !v.Live() && (len(v.files.Entries) == 0 || !v.files.Entries[0].Live)
	})
	next := uint64(1)
	if first := slices.IndexFunc(live, func(v *version) bool { return v.Live() }); first >= 0 {
		next = uint64(max(1, int64(live[first].Number)-int64(first)))
	}
	for _, v := range live {
		v.Number = cmp.Or(v.Number, next)
		next = v.Number + 1
	}
}
