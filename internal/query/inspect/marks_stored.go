package inspect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// rulesRevision must be raised when redaction comes to find more secrets, or more states can be read. Every version is then read again.
const rulesRevision = 1

// The bases of the versions that can never render. That of any other is the JSON of its jsonstate.Basis list.
const (
	encryptedBasis = "encrypted"
	noBasis        = "null"
)

func refusedBasis(cause error) string {
	if refusal, _ := errors.AsType[*jsonstate.Error](cause); refusal != nil && refusal.Code == jsonstate.CodeEncrypted {
		return encryptedBasis
	}
	return noBasis
}

// MarksOf reads a workspace's stored marks. entries must be its versions, listed before the call.
func (r *Inspector) MarksOf(ctx context.Context, ws events.Workspace, entries []catalog.Entry) (*Marks, error) {
	read := r.catalog.Marks
	if len(entries) == 0 {
		read = r.catalog.KeptMarks // The cached marks grow with the history, and are those of versions that are stored.
	}
	stored, err := read(ctx, ws)
	if err := cmp.Or(err, stored.KeptDamage); err != nil {
		return nil, err
	}
	schemas, err := r.loader.Schemas(ctx)
	if err != nil {
		return nil, err
	}
	m := &Marks{inspector: r, ws: ws, entries: entries, unlisted: AfterAll, read: map[string]string{}, hasKey: stored.Kept != nil}
	m.stored.Rules, m.stored.Schemas, m.stored.Superseding = rulesRevision, digestOf(schemas.Revisions), digestOf(schemas.Superseding)
	if err := m.startFrom(cmp.Or(stored.Kept, catalog.NewMarks())); err != nil || stored.Cached == nil {
		return m, err
	}
	return m, m.addCached(ctx, stored.Cached, schemas)
}

func digestOf(revisions []schemacache.Revision) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Append(nil, revisions)))
}

// addCached leaves out the versions that must be read again. If that is because an admin has replaced or
// deleted a schema, it takes nothing, so that a wrong schema's marks end with it.
func (m *Marks) addCached(ctx context.Context, cached *record.Marks, schemas schemacache.Snapshot) (err error) {
	if cached.Rules != rulesRevision {
		return m.put(cached)
	}
	superseded := cached.Superseding != m.stored.Superseding
	m.changed = superseded || cached.Schemas != m.stored.Schemas
	for basis, positions := range cached.Read {
		holds := basis != encryptedBasis || m.inspector.loader.Fingerprint() == ""
		if m.changed && basis != encryptedBasis {
			if holds, err = basisHolds(ctx, schemas, basis); err != nil || superseded && !holds {
				clear(m.read)
				return err
			}
		}
		for _, position := range positions {
			if holds {
				m.read[position] = basis
			}
		}
	}
	return m.put(cached)
}

// basisHolds reports whether the versions that were read on a basis would mark the same with these schemas.
func basisHolds(ctx context.Context, schemas schemacache.Snapshot, basis string) (bool, error) {
	var bases []jsonstate.Basis
	if err := json.Unmarshal([]byte(basis), &bases); err != nil {
		return false, fmt.Errorf("a basis of the cached marks: %w", record.ErrCorrupt)
	}
	for _, b := range bases {
		// Reading the state again reports a damaged schema.
		if holds, err := schemas.Holds(ctx, b); !holds {
			return false, catalog.UnlessDamage(err)
		}
	}
	return true, nil
}

func (m *Marks) startFrom(kept *record.Marks) error {
	m.stored.Key, m.known = kept.Key, jsonstate.NewMarks(kept.Key)
	return m.put(kept)
}

func (m *Marks) put(stored *record.Marks) error {
	for position, marks := range stored.Marks {
		for _, mark := range marks {
			if err := m.known.Put(mark, position); err != nil {
				return fmt.Errorf("a stored mark of %s: %w: %w", m.ws, err, record.ErrCorrupt)
			}
		}
	}
	return nil
}

// createKey comes before the first version is read, so that all processes hash with one key.
func (m *Marks) createKey(ctx context.Context) error {
	if m.hasKey {
		return nil
	}
	kept, err := m.inspector.catalog.CreateMarks(ctx, m.ws)
	if err != nil {
		return err
	}
	m.hasKey, m.changed = true, true
	return m.startFrom(kept)
}

// addKept adds the marks of the versions that have been deleted since MarksOf.
func (m *Marks) addKept(ctx context.Context) error {
	stored, err := m.inspector.catalog.Marks(ctx, m.ws)
	if err := cmp.Or(err, stored.KeptDamage); err != nil {
		return err
	}
	if stored.Kept == nil || !slices.Equal(stored.Kept.Key, m.stored.Key) {
		return catalog.ErrDeleted // The whole workspace was.
	}
	return m.put(stored.Kept)
}

func (m *Marks) record() record.Marks {
	stored := m.stored
	stored.Marks, stored.Read = map[string][]string{}, map[string][]string{}
	for mark, position := range m.All() {
		stored.Marks[position] = append(stored.Marks[position], mark)
	}
	for _, entry := range m.entries {
		if basis := m.read[entry.Position]; basis != "" {
			stored.Read[basis] = append(stored.Read[basis], entry.Position)
		}
	}
	for position, basis := range m.read {
		if position >= m.unlisted {
			stored.Read[basis] = append(stored.Read[basis], position)
		}
	}
	return stored
}

// Save stores what has been learned, if anything. A failure costs the next reader only time, so it is logged.
func (m *Marks) Save(ctx context.Context) {
	if !m.changed {
		return
	}
	// A reader that has given up still saves its work, or a long history might never be read to its end.
	ctx, cancel := parallel.WithGracePeriod(ctx, 5*time.Second)
	defer cancel()
	if err := m.save(ctx); err != nil {
		m.inspector.log.Warn("cannot cache a workspace's marks", zap.Stringer("workspace", m.ws), zap.Error(err))
	}
}

func (m *Marks) save(ctx context.Context) error {
	m.changed = false
	if len(m.entries) == 0 {
		return nil
	}
	return m.inspector.catalog.CacheMarks(ctx, m.ws, m.record(), m.entries[0].ID)
}
