package inventory

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/jsonstate"
	"github.com/statemill/statemill/pkg/schemacache"
)

// everyProvider stands for the providers of a state that could not be read.
const everyProvider = "*"

// schemaSnapshot is what the schema cache held at one moment. It never changes.
type schemaSnapshot struct {
	schemas schemacache.Snapshot
	taken   time.Time
	// digests and changed are by a provider's short name, and for all of them under everyProvider. changed is when
	// a digest was last seen to change, so that a release that came and went between two checks still counts.
	digests map[string]string
	changed map[string]time.Time
}

// listSchemas returns a snapshot that is no older than the call, and keeps it as the latest.
func (in *indexer) listSchemas(ctx context.Context) (*schemaSnapshot, error) {
	taken, digests := time.Now(), map[string]string{}
	listed, err := in.Schemas.Snapshot(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range listed.Revisions {
		for _, name := range []string{path.Base(r.Provider), everyProvider} {
			digests[name] = shortDigest(digests[name] + r.Provider + " " + r.Version + " " + r.ID)
		}
	}
	for {
		known := in.schemas.Load()
		if known.taken.After(taken) {
			return known, nil
		}
		s := &schemaSnapshot{schemas: listed, taken: taken, digests: digests, changed: map[string]time.Time{}}
		maps.Copy(s.changed, known.changed)
		for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(digests)), maps.Keys(known.digests)) {
			if digests[name] != known.digests[name] {
				s.changed[name] = taken
			}
		}
		if in.schemas.CompareAndSwap(known, s) {
			return s, nil
		}
	}
}

func shortDigest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// changedSince reports whether the schemas of any provider in a list with spaces have changed.
func (s *schemaSnapshot) changedSince(before *schemaSnapshot, names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return !s.changed[name].Equal(before.changed[name]) })
}

// basis is a row of _basis. schema.sql describes the fields.
type basis struct{ names, text string }

func basisOf(bases []jsonstate.Basis) basis {
	var names []string
	for _, b := range bases {
		names = append(names, path.Base(b.Provider))
	}
	return basis{strings.Join(names, " "), jsonText(bases)}
}

func (b basis) key() string { return shortDigest(b.text) }

// unreadBasis is that of a state that any change of schemas may make readable.
func (s *schemaSnapshot) unreadBasis() basis { return basis{everyProvider, s.digests[everyProvider]} }

// holds reports whether the rows that were made on a basis would be the same with these schemas. It reads no state.
func (s *schemaSnapshot) holds(ctx context.Context, b basis) (bool, error) {
	if b.names == everyProvider {
		return b == s.unreadBasis(), nil
	}
	var bases []jsonstate.Basis
	if err := json.Unmarshal([]byte(b.text), &bases); err != nil {
		return false, err
	}
	for _, one := range bases {
		// Reading the state again reports a damaged schema.
		if holds, err := s.schemas.Holds(ctx, one); !holds {
			return false, unlessSchemaDamage(err)
		}
	}
	return true, nil
}

func unlessSchemaDamage(err error) error {
	if catalog.IsSchemaDamage(err) {
		return nil
	}
	return err
}

// noteSchemas adds the workspaces whose rows the latest schemas may change, and updates the releases that fit the others.
func (in *indexer) noteSchemas(ctx context.Context, w *watch) error {
	snapshot := in.schemas.Load()
	// After a start, every workspace is checked anyway.
	if w.checked == nil || !snapshot.changedSince(w.checked, everyProvider) {
		w.checked = snapshot
		return nil
	}
	for ws := range in.backlog.taken() {
		in.backlog.add(ws, unknown)
	}
	// The schemas are looked at afterwards, so that no write to the file waits for the blob store.
	users := map[basis][]workspaceName{}
	var name workspaceName
	var b basis
	err := in.db.Each(ctx, "SELECT w.name, b.names, b.text FROM _basis b JOIN _workspace w ON w.n = b.workspace", nil, []any{&name, &b.names, &b.text}, func() error {
		if snapshot.changedSince(w.checked, b.names) {
			users[b] = append(users[b], name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for b, names := range users {
		holds, err := snapshot.holds(ctx, b)
		if err != nil {
			return err
		}
		for n := 0; !holds && n < len(names); n++ {
			in.backlog.add(names[n].Workspace, unknown)
		}
	}
	toRead, err := in.refreshProviders(ctx, snapshot, "TRUE")
	for _, ws := range toRead {
		in.backlog.add(ws, unknown)
	}
	if err == nil {
		w.checked = snapshot
	}
	return err
}

// outdatedBases returns the keys of the workspace's stored bases that no longer hold.
func (u *update) outdatedBases(ctx context.Context) (map[string]bool, error) {
	var stored []basis
	var b basis
	err := u.db.Each(ctx, "SELECT names, text FROM _basis WHERE workspace = ?", []any{u.was.n}, []any{&b.names, &b.text}, func() error {
		stored = append(stored, b)
		return nil
	})
	outdated := map[string]bool{}
	for n := 0; err == nil && n < len(stored); n++ {
		var holds bool
		holds, err = u.snapshot.holds(ctx, stored[n])
		outdated[stored[n].key()] = !holds
	}
	return outdated, err
}
