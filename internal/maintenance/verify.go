package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/auth"
	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/parallel"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// Verifier reads everything that is stored, and changes nothing.
type Verifier struct {
	Catalog *catalog.Catalog
	Schemas *schemacache.Cache
	Tokens  *auth.Tokens
	// Ledger is nil to check the blob store alone.
	Ledger *ledger.Ledger
}

// Verify yields the result for each workspace, and then one for what they share.
func (c Verifier) Verify(ctx context.Context) iter.Seq2[api.Verified, error] {
	return func(yield func(api.Verified, error) bool) {
		workspaces, err := c.workspaces(ctx)
		if err != nil {
			yield(api.Verified{}, err)
			return
		}
		for _, ws := range workspaces {
			if result, err := c.workspace(ctx, ws); !yield(result, err) || err != nil {
				return
			}
		}
		yield(c.shared(ctx))
	}
}

// workspaces asks the ledger too, because the blob store may have lost all of one.
func (c Verifier) workspaces(ctx context.Context) ([]events.Workspace, error) {
	all, err := iters.Collect(c.Catalog.Workspaces(ctx, events.Workspace{}))
	if err == nil && c.Ledger != nil {
		var inLedger []events.Workspace
		inLedger, err = c.Ledger.Workspaces(ctx)
		all = append(all, inLedger...)
	}
	slices.SortFunc(all, func(a, b events.Workspace) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(all), err
}

// findings collects what is wrong.
type findings []api.Finding

func (f *findings) damage(id, format string, args ...any) {
	*f = append(*f, api.Finding{VersionID: id, Damage: true, Message: fmt.Sprintf(format, args...)})
}

func (f *findings) note(id, format string, args ...any) {
	*f = append(*f, api.Finding{VersionID: id, Message: fmt.Sprintf(format, args...)})
}

// check records damage as a finding, and returns any other error, which means that the store failed.
func (f *findings) check(id string, err error, remedy string) error {
	if catalog.IsDamage(err) {
		f.damage(id, "%v; %s", err, remedy)
		return nil
	}
	return err
}

const fromBackup = "restore it from a backup"

// checkedEntry is one entry of the index. Its version is nil if the record could not be read.
type checkedEntry struct {
	id      string
	version *record.Version
	found   findings
}

func (c Verifier) workspace(ctx context.Context, ws events.Workspace) (api.Verified, error) {
	start, result := time.Now(), api.Verified{Workspace: ws}
	var found findings
	indexed, live := map[string]bool{}, map[string]record.Version{}
	for entry, err := range parallel.FlatMap(ctx, concurrency, c.Catalog.Index(ctx, ws, ""), func(ctx context.Context, e catalog.Entry) ([]checkedEntry, error) {
		entry, err := c.entry(ctx, ws, e)
		return []checkedEntry{entry}, err
	}) {
		if err != nil {
			return result, err
		}
		indexed[entry.id], found = true, append(found, entry.found...)
		if v := entry.version; v != nil {
			result.Versions++
			if v.Live() {
				live[v.ID] = *v
			}
		}
	}
	ordered := slices.SortedFunc(maps.Values(live), func(a, b record.Version) int { return a.Time.Compare(b.Time) })
	for i, v := range ordered {
		if i > 0 && v.Number != ordered[i-1].Number+1 {
			found.damage(v.ID, "it is live version %d, and the record before it is of version %d; restore the others from a backup", v.Number, ordered[i-1].Number)
		}
	}

	_, err := c.Catalog.Pins(ctx, ws)
	if err := found.check("", err, "run `statemill schemas sync` again"); err != nil {
		return result, err
	}
	orphans, err := c.Catalog.OrphanBlobs(ctx, ws, indexed)
	for _, key := range orphans {
		found.note("", "blob %s belongs to no version: a write is under way, or was cut short", key)
	}
	if err == nil && c.Ledger != nil {
		err = c.compareLedger(ctx, ws, live, start, &found)
	}
	result.Findings = found
	return result, err
}

func (c Verifier) entry(ctx context.Context, ws events.Workspace, e catalog.Entry) (checkedEntry, error) {
	result := checkedEntry{id: e.ID}
	tombstoned, err := c.Catalog.Tombstone(ctx, ws, e.ID)
	if tombstoned != nil {
		result.found.note(e.ID, "its deletion has not finished; run the same `statemill delete` again")
		return result, nil
	}
	var v *record.Version
	if err == nil {
		v, err = c.Catalog.Version(ctx, ws, e.ID)
	}
	switch {
	case err != nil:
		return result, result.found.check(e.ID, err, fromBackup)
	case v == nil:
		result.found.damage(e.ID, "it has no record; unless it is being written right now, %s", fromBackup)
		return result, nil
	case catalog.Position(*v) != e.Position:
		return result, nil // A retried write left a second entry.
	}
	result.version = v

	_, receipt := c.Catalog.Receipt(ctx, *v)
	err = errors.Join(
		result.found.check(v.ID, drain(c.Catalog.OpenRaw(ctx, *v)), fromBackup),
		result.found.check(v.ID, c.render(ctx, *v), fmt.Sprintf("`statemill rerender %s` makes it again", ws)),
		result.found.check(v.ID, receipt, fromBackup),
	)
	return result, err
}

func (c Verifier) render(ctx context.Context, v record.Version) error {
	if result, err := c.Catalog.Render(ctx, v); result == nil {
		return err
	}
	if _, err := c.Catalog.Report(ctx, v); err != nil {
		return err
	}
	_, doc, err := c.Catalog.OpenJSON(ctx, v)
	return drain(doc, err)
}

// drain reads content to its end, where the catalog checks its digest.
func drain(content io.ReadCloser, err error) error {
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(io.Discard, content)
	return err
}

// compareLedger compares the ledger with the live records, whose reading began at start. A record is
// written after its ledger entry, so each of them must be in the ledger by now.
func (c Verifier) compareLedger(ctx context.Context, ws events.Workspace, live map[string]record.Version, start time.Time, found *findings) error {
	for number, seq := uint64(0), uint64(0); ; {
		e, err := c.Ledger.Next(ctx, ws, number, seq)
		if err != nil {
			return err
		}
		if e == nil {
			break
		}
		number, seq = e.Number, e.Seq
		v, stored := live[e.ID]
		delete(live, e.ID)
		switch {
		case stored && !reflect.DeepEqual(v, e.Version):
			found.damage(e.ID, "its record differs from the ledger's; %s", fromBackup)
		case stored, slices.ContainsFunc(*found, func(f api.Finding) bool { return f.VersionID == e.ID }):
		case e.Time.Before(start):
			// Its record may have been written since the index was read.
			if v, err := c.Catalog.Version(ctx, ws, e.ID); err != nil {
				return err
			} else if v == nil {
				found.damage(e.ID, "it is in the ledger and not in the blob store; %s", fromBackup)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(live)) {
		found.damage(id, "it is in the blob store and not in the ledger; stop the servers, and run `statemill recover`")
	}
	return nil
}

func (c Verifier) shared(ctx context.Context) (api.Verified, error) {
	var found findings
	_, tokens, err := c.Tokens.List(ctx)
	if err != nil {
		return api.Verified{}, err
	}
	schemas, err := c.Schemas.Verify(ctx)
	if err != nil {
		return api.Verified{}, err
	}
	for _, damage := range slices.Concat(tokens, schemas) {
		found.damage("", "%v", damage)
	}
	for f, err := range c.Catalog.Failures(ctx, "") {
		if err == nil && f.Stage == record.StageIngest {
			_, err = c.Catalog.FailedEvent(ctx, f)
		}
		if err := found.check("", err, fromBackup); err != nil {
			return api.Verified{}, err
		}
	}
	return api.Verified{Findings: found}, nil
}
