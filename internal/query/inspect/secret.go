package inspect

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/query/loader"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/pkg/events"
)

type storedEntry struct {
	workspace events.Workspace
	catalog.Entry
	// isRemains is set for blobs that an interrupted write or deletion has left. Only the ID is then known.
	isRemains bool
}

// FindSecret reads the raw state of every version, aside or not, in the workspaces that covered selects.
// It needs none of the memory budget to yield.
func (r *Inspector) FindSecret(ctx context.Context, covered func(events.Workspace) bool, value string) iter.Seq2[api.Searched, error] {
	width := runtime.GOMAXPROCS(0) + 8
	return func(yield func(api.Searched, error) bool) {
		entries, err := iters.Collect(parallel.FlatMap(ctx, width, r.catalog.Workspaces(ctx, events.Workspace{}), func(ctx context.Context, ws events.Workspace) ([]storedEntry, error) {
			if !covered(ws) {
				return nil, nil
			}
			return r.storedEntries(ctx, ws)
		}))
		if !yield(api.Searched{Total: len(entries)}, err) || err != nil {
			return
		}
		parallel.FlatMap(ctx, width, iters.Of(entries, nil), func(ctx context.Context, e storedEntry) ([]api.Searched, error) {
			return r.searchVersion(ctx, e, value)
		})(yield)
	}
}

// storedEntries lists a workspace's versions, newest first, and then the remains.
func (r *Inspector) storedEntries(ctx context.Context, ws events.Workspace) (entries []storedEntry, _ error) {
	files, err := r.catalog.Files(ctx, ws)
	var remains []storedEntry
	for _, id := range slices.Sorted(maps.Keys(files)) {
		if f := files[id]; (f.HasRaw || f.HasRender) && (f.Deleted || len(f.Entries) == 0) {
			remains = append(remains, storedEntry{ws, catalog.Entry{ID: id}, true})
		} else if len(f.Entries) > 0 {
			entries = append(entries, storedEntry{ws, f.Entries[0], false})
		}
	}
	slices.SortFunc(entries, func(a, b storedEntry) int { return strings.Compare(a.Position, b.Position) })
	return append(entries, remains...), err
}

func (r *Inspector) searchVersion(ctx context.Context, e storedEntry, value string) ([]api.Searched, error) {
	if e.isRemains {
		const why = "it is being written or deleted, or that was cut short; `statemill verify` says how to finish it"
		return []api.Searched{{Workspace: e.workspace, VersionID: e.ID, Skipped: why}}, nil
	}
	v, err := r.catalog.Listed(ctx, e.workspace, e.Entry)
	if v == nil {
		return nil, err
	}
	result := api.Searched{Workspace: e.workspace, VersionID: v.ID, Serial: v.Serial, Time: v.Time}
	if err = v.Damage; err == nil {
		result.Holds, err = loader.Parse(ctx, r.loader, v.Version, func(raw []byte) (bool, error) { return holds(raw, value), nil })
	}
	switch fault, reason, err := Classify(err); {
	case fault == Deleted, err != nil:
		return nil, err
	case fault != NoFault:
		result.Skipped = reason
	}
	return []api.Searched{result}, nil
}

var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\(?:["\\/bfnrt]|u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|u[[:xdigit:]]{4})`)
})

// maxNesting is how deep a value is looked for in JSON that is inside a JSON string.
const maxNesting = 8

// holds reports whether JSON text has a value, with whatever escapes. Terraform stores text in its composed form.
func holds(text []byte, value string) bool {
	for range maxNesting + 1 {
		if bytes.Contains(text, []byte(value)) || bytes.Contains(text, norm.NFC.Bytes([]byte(value))) {
			return true
		}
		if bytes.IndexByte(text, '\\') < 0 {
			return false
		}
		text = escapes().ReplaceAllFunc(text, func(escape []byte) []byte {
			var decoded string
			_ = json.Unmarshal([]byte(`"`+string(escape)+`"`), &decoded) // The pattern matches only valid escapes.
			return []byte(decoded)
		})
	}
	return false
}
