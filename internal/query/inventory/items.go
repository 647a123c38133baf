package inventory

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"hash/maphash"
	"strings"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/query/compact"
	"github.com/statemill/statemill/internal/query/diff"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// maxItemSize bounds the JSON of one instance or output, and of its changes, since SQLite's memory is limited.
const maxItemSize = 8 << 20

// item is a row of _item, with its _body. schema.sql describes the fields.
type item struct {
	inspect.Instance
	version           *version
	action            api.Action
	moved             string
	borrowed, partial bool
	doubt             inspect.Doubt
	changes, secrets  []byte
}

// itemKey tells an instance or an output from the others in its state.
type itemKey struct{ address, deposedKey, resourceType string }

func keyOf(i jsonstate.Item) itemKey { return itemKey{i.Address, i.DeposedKey, i.Type} }

// parseItem gives an output's value as Values, and whether it is sensitive as Marks.
func parseItem(i jsonstate.Item, text compact.Value) inspect.Instance {
	if i.Type != "" {
		return inspect.ParseInstance(text)
	}
	return inspect.Instance{Address: i.Address, Name: strings.TrimPrefix(i.Address, "output."), Values: text.Get("value"), Marks: text.Get("sensitive")}
}

var digestSeed = maphash.MakeSeed()

// digestOf covers all that a row shows of an item. It is only ever in memory.
func digestOf(i jsonstate.Item, parsed inspect.Instance, secrets []byte) uint64 {
	type shown struct {
		values, marks, secrets uint64
		provider               string
		partial                bool
	}
	hash := func(text []byte) uint64 { return maphash.Bytes(digestSeed, text) }
	return maphash.Comparable(digestSeed, shown{hash(parsed.Values), hash(parsed.Marks), hash(secrets), i.Provider, i.Fidelity == jsonstate.Partial})
}

// ownDigests describes the items as their own state redacts them, so that which of them differ does not depend on the current version.
func (s *loadedState) ownDigests() map[itemKey]uint64 {
	if s.digests == nil {
		s.digests = digestsOf(s.State)
	}
	return s.digests
}

func digestsOf(state *jsonstate.State) map[itemKey]uint64 {
	digests := map[itemKey]uint64{}
	var text []byte
	for _, i := range state.Items() {
		var secrets []jsonstate.Hidden
		text, secrets = i.AppendRedactedListing(text[:0])
		digests[keyOf(i)] = digestOf(i, parseItem(i, text), encodeSecrets(secrets))
	}
	return digests
}

// compareWithOlder makes a version's rows, if it can be read, from the first of the older versions that can.
func (u *update) compareWithOlder(ctx context.Context, v *version, older []*version) error {
	if err := u.cover(ctx, v.Entry.Position); err != nil {
		return err
	}
	after, err := u.load(ctx, v)
	if after == nil {
		return err
	}
	var before *loadedState
	_, _, err = inspect.FirstReadable(iters.Of(older, nil), func(v *version) (_ inspect.Fault, err error) {
		if err = u.cover(ctx, v.Entry.Position); err == nil {
			before, err = u.load(ctx, v)
		}
		return v.fault, err
	})
	if err != nil {
		return err
	}
	changes, err := u.changesBetween(ctx, before, after)
	if err != nil {
		return err
	}
	var tally diff.Tally
	var earlier map[itemKey]uint64
	v.before, v.modified = sql.Null[int64]{Valid: true}, true
	if before != nil {
		v.before.V, earlier = before.version.n, before.ownDigests()
	}
	own := after.ownDigests()
	// A row serves the later versions too, so one that hides less than the version before needs its own.
	if before != nil && u.hasMarksBetween(v, before.version) {
		earlier, own = digestsOf(u.hidingAt(before)), digestsOf(u.hidingAt(after))
	}
	marked := u.hidingAt(after).Items()
	for n, i := range u.hidingAt(after).Hiding(u.hiding).Items() {
		change, changed := changes[keyOf(i)]
		if before == nil {
			change, changed = api.Change{Type: i.Type, Action: api.Added, Partial: i.Fidelity == jsonstate.Partial}, true
		}
		if changed {
			tally.Count(change)
		}
		if changed || own[keyOf(i)] != earlier[keyOf(i)] {
			row := newItem(v, i, change)
			row.borrowed = u.hiding != nil && !bytes.Equal(i.AppendRedacted(nil), marked[n].AppendRedacted(nil))
			u.items = append(u.items, row)
		}
	}
	for _, c := range changes {
		if c.Action == api.Removed {
			tally.Count(c)
			removed := inspect.Instance{Address: c.Address, DeposedKey: c.DeposedKey, Type: c.Type}
			u.items = append(u.items, item{Instance: removed, version: v, action: api.Removed, moved: c.MovedTo, partial: c.Partial})
		}
	}
	v.counts = &tally.Counts
	return nil
}

// changesBetween keeps the attributes only of what was changed or moved. before may be nil.
func (u *update) changesBetween(ctx context.Context, before, after *loadedState) (map[itemKey]api.Change, error) {
	if before == nil {
		return nil, nil
	}
	changes := map[itemKey]api.Change{}
	for c, err := range diff.Changes(ctx, diff.All(u.hidingAt(before).Hiding(u.hiding)), diff.All(u.hidingAt(after).Hiding(u.hiding))) {
		if err != nil {
			return nil, err
		}
		if c.Action != api.Changed {
			c.Attributes = c.MovedChanges
		}
		changes[itemKey{c.Address, c.DeposedKey, c.Type}] = c
	}
	return changes, nil
}

func newItem(v *version, i jsonstate.Item, change api.Change) item {
	text, secrets := i.AppendRedactedListing(nil)
	row := item{Instance: parseItem(i, text), secrets: encodeSecrets(secrets), version: v, action: change.Action, moved: change.MovedFrom, partial: change.Partial}
	if i.Type != "" {
		row.Marks = inspect.OnlySensitive(row.Marks)
		row.doubt = row.IdentifierDoubt(i.Fidelity == jsonstate.Partial)
	}
	switch {
	case len(row.Values)+len(row.Marks) > maxItemSize:
		row.Values, row.Marks, row.doubt = nil, nil, inspect.NotIndexed
		return row
	case row.Values.Unset() && i.Type != "":
		row.Values = compact.Value("{}")
	case row.Values.Unset():
		row.Values = nil
	}
	if len(change.Attributes) > 0 {
		row.changes = encodeChanges(change.Attributes)
	}
	return row
}

func encodeChanges(attributes []api.Attribute) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(attributes) // Their values are the renderer's own JSON.
	if text.Len() > maxItemSize {
		return encodeChanges([]api.Attribute{{Path: "(too many for the index; see `statemill diff`)", Action: api.Changed}})
	}
	return bytes.TrimSpace(text.Bytes())
}

// encodeSecrets writes a list of [PATH, RULE], or nothing if there are no secrets.
func encodeSecrets(secrets []jsonstate.Hidden) []byte {
	if len(secrets) == 0 {
		return nil
	}
	pairs := make([][2]string, len(secrets))
	for n, s := range secrets {
		pairs[n] = [2]string{s.Path, s.Rule}
	}
	text := jsonText(pairs)
	if len(text) > maxItemSize {
		text = jsonText([][2]string{{"(too many for the index; see `statemill get --redact --report`)", secrets[0].Rule}})
	}
	return []byte(text)
}
