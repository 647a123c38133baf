package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/blobstore/keyring"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/ledger"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/pkg/events"
)

// rekeyBatch is how many blobs are encrypted under one lease, and between two reports of progress.
const rekeyBatch = 32

// ErrNoKey means that there is no key to encrypt with.
var ErrNoKey = errors.New("the server has no key: make one with `statemill keygen`, and start every server with --key-file")

// owners lists the workspaces, and then the zero workspace, which stands for what they share.
func owners(ctx context.Context, cat *catalog.Catalog) ([]events.Workspace, error) {
	all, err := iters.Collect(cat.Workspaces(ctx, events.Workspace{}))
	return append(all, events.Workspace{}), err
}

// secretsByKey groups secrets by the name of their key. It leaves out those that have gone. One whose
// header is damaged is under "", with the plain ones.
func (w workspace) secretsByKey(ctx context.Context) (map[string][]catalog.Secret, error) {
	secrets, err := w.catalog.Secrets(ctx, w.ws)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	byKey := map[string][]catalog.Secret{}
	return byKey, parallel.ForEach(ctx, concurrency, secrets, func(ctx context.Context, s catalog.Secret) error {
		name, err := w.catalog.KeyOf(ctx, s)
		if !errors.Is(err, fs.ErrNotExist) {
			mu.Lock()
			defer mu.Unlock()
			byKey[name] = append(byKey[name], s)
		}
		return catalog.UnlessDamage(err)
	})
}

// keysInUse counts the blobs of each key. If the process lacks any, the error names them all.
func (c Verifier) keysInUse(ctx context.Context) (uses []api.KeyUse, _ error) {
	current, err := c.Catalog.StoreKey(ctx)
	if err != nil || current == "" && len(c.Catalog.Keys()) == 0 {
		return nil, err
	}
	all, err := owners(ctx, c.Catalog)
	if err != nil {
		return nil, err
	}
	counts := map[string]int{}
	if current != "" {
		counts[current] = 0
	}
	for _, ws := range all {
		byKey, err := workspace{catalog: c.Catalog, ws: ws}.secretsByKey(ctx)
		if err != nil {
			return nil, err
		}
		for name, secrets := range byKey {
			counts[name] += len(secrets)
		}
	}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		uses = append(uses, api.KeyUse{Key: name, Blobs: counts[name], Current: name != "" && name == current})
		if name != "" && c.Catalog.Keys().Require(name) != nil {
			missing = append(missing, fmt.Sprintf("%s (blobs: %d)", name, counts[name]))
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("%w, so nothing was checked: add to --key-file the keys whose public halves are %s", keyring.ErrMissing, strings.Join(missing, ", "))
	}
	return uses, nil
}

// Rekey makes the process's first key the store's, and encrypts with it every secret that has another
// or none. It yields its progress. Each blob names its key, so another run goes on where this one ended.
func Rekey(ctx context.Context, l *ledger.Ledger, cat *catalog.Catalog) iter.Seq2[api.Rekeyed, error] {
	return func(yield func(api.Rekeyed, error) bool) {
		progress := api.Rekeyed{Key: cat.Keys().First()}
		err := ErrNoKey
		if progress.Key != "" {
			err = cat.UseFirstKey(ctx, l.Identity())
		}
		var all []events.Workspace
		if err == nil {
			all, err = owners(ctx, cat)
		}
		if err != nil {
			yield(progress, err)
			return
		}
		progress.Workspaces = len(all) - 1
		for n, ws := range all {
			w := workspace{l, cat, ws}
			byKey, err := w.secretsByKey(ctx)
			progress.WorkspacesDone, progress.Unchanged, progress.Left = n, progress.Unchanged+len(byKey[progress.Key]), nil
			delete(byKey, progress.Key)
			if !yield(progress, err) || err != nil {
				return
			}
			for batch := range slices.Chunk(slices.Concat(slices.Collect(maps.Values(byKey))...), rekeyBatch) {
				err := w.rekey(ctx, batch, &progress)
				if !yield(progress, err) || err != nil {
					return
				}
			}
		}
	}
}

// rekey adds a batch to the progress. A blob that cannot be read stops no other.
func (w workspace) rekey(ctx context.Context, batch []catalog.Secret, progress *api.Rekeyed) error {
	var mu sync.Mutex
	progress.Left = nil
	limit := concurrency
	if w.ws == (events.Workspace{}) {
		limit = 1 // Refused events wait for their workspaces' leases.
	}
	return w.exclusively(ctx, func(ctx context.Context) error {
		return parallel.ForEach(ctx, limit, batch, func(ctx context.Context, s catalog.Secret) error {
			err := w.reencrypt(ctx, s)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				progress.Encrypted++
			case errors.Is(err, fs.ErrNotExist), errors.Is(err, catalog.ErrDeleted):
			case catalog.IsDamage(err):
				progress.Left = append(progress.Left, catalog.DescribeDamage(err))
			case errors.Is(err, keyring.ErrMissing):
				progress.Left = append(progress.Left, err.Error())
			default:
				return err
			}
			return nil
		})
	})
}

func (w workspace) reencrypt(ctx context.Context, s catalog.Secret) error {
	work := func(ctx context.Context) error { return w.catalog.Reencrypt(ctx, s) }
	f, err := w.catalog.Failure(ctx, s.FailureID)
	switch {
	case catalog.UnlessDamage(err) != nil:
		return err
	case f != nil && f.Workspace != (events.Workspace{}):
		// A refused event is also deleted with its workspace.
		return workspace{w.ledger, w.catalog, f.Workspace}.exclusively(ctx, work)
	case s.IsRender:
		if err := work(ctx); err != nil {
			return err
		}
		return w.renderAgainIfOvertaken(ctx, s)
	default:
		return work(ctx)
	}
}

// renderAgainIfOvertaken is for a result that was improved while it was being encrypted, and then
// overwritten with the old one. The newer render has removed the old one's wants.
func (w workspace) renderAgainIfOvertaken(ctx context.Context, s catalog.Secret) error {
	v, errRecord := w.catalog.Version(ctx, w.ws, s.Version.ID)
	result, errResult := w.catalog.Render(ctx, s.Version)
	if v == nil || result == nil {
		return catalog.UnlessDamage(cmp.Or(errRecord, errResult))
	}
	if current, err := w.catalog.HasWants(ctx, *v, result.Missing); current || err != nil {
		return err
	}
	return w.ledger.Queues.Enqueue(ctx, queue.Bulk, *v)
}

// DeleteShared runs work that deletes a webhook or a refused event, at a time when Rekey cannot bring it back.
func DeleteShared(ctx context.Context, l *ledger.Ledger, work func(context.Context) error) error {
	return workspace{ledger: l}.exclusively(ctx, work)
}
