package backfill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/platform"
	"github.com/statemill/statemill/internal/spool"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// maxOutage is how many versions in a row may fail for want of the platform before a backfill stops.
const maxOutage = 20

// Store is where history goes: a server for the CLI, and intake itself for a follower.
type Store interface {
	// known calls see with a workspace's versions, newest first, until it returns false. It may repeat some.
	known(ctx context.Context, ws events.Workspace, see func(ingest.Known) bool) error
	add(ctx context.Context, p ingest.Past, state *spool.Spool) (ingest.Outcome, error)
	addSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error)
}

// Loader moves items into a store. Its methods fail only if nothing more could succeed; any other
// failure is its item's alone.
type Loader struct {
	Store   Store
	Workers int
	// Done is told of each item that Load has dealt with, from many goroutines.
	Done func(*Item)

	outage atomic.Int32
}

// Sift marks the items that the store has. It must follow the listing, so that whatever statemill
// had published by then is known.
func (l *Loader) Sift(ctx context.Context, items []*Item) error {
	return forEach(ctx, l.Workers, byWorkspace(Select(items, Remaining)), func(ctx context.Context, group []*Item) error {
		err := l.sift(ctx, group)
		if err == nil || isFatal(ctx, err) {
			return err
		}
		for _, it := range Select(group, Remaining) {
			it.end(err)
		}
		return nil
	})
}

func (l *Loader) sift(ctx context.Context, group []*Item) error {
	wanted, outbound := map[string]*Item{}, map[string]string{}
	for _, it := range group {
		wanted[it.ID] = it
		if it.Source.Kind == catalog.FromPlatform {
			it.outbound = outbound
		}
	}
	return l.Store.known(ctx, group[0].Workspace, func(known ingest.Known) bool {
		ids := []string{known.ID, known.PlatformID}
		if known.SHA256 != "" {
			ids = append(ids, ingest.ContentID(known.SHA256))
		}
		for _, id := range ids {
			if it := wanted[id]; it != nil {
				it.Outcome, it.storedAs = Present, known.ID
				delete(wanted, id)
			}
		}
		if known.Outbound {
			outbound[known.SHA256] = known.ID
		}
		return len(wanted) > 0
	})
}

// Load loads the items that remain. Every workspace's newest goes first: it is the most wanted,
// and its run is the likeliest to show whether runs have schemas.
func (l *Loader) Load(ctx context.Context, items []*Item) error {
	var newest, older []*Item
	for _, group := range byWorkspace(Select(items, Remaining)) {
		newest, older = append(newest, group[0]), append(older, group[1:]...)
	}
	if err := forEach(ctx, l.Workers, newest, l.settle); err != nil {
		return err
	}
	return forEach(ctx, l.Workers, older, l.settle)
}

func (l *Loader) settle(ctx context.Context, it *Item) error {
	err := l.load(ctx, it)
	if isFatal(ctx, err) {
		return err
	}
	if err != nil {
		it.end(err)
	}
	l.Done(it)
	if !platform.Passing(err) {
		l.outage.Store(0)
	} else if l.outage.Add(1) >= maxOutage {
		return fmt.Errorf("the platform failed for %d versions in a row: %w", maxOutage, err)
	}
	return nil
}

func (l *Loader) load(ctx context.Context, it *Item) error {
	// The state is held here, so that a server that asks for patience costs no second download.
	state, err := retry(ctx, func() (*spool.Spool, error) {
		body, err := it.open(ctx)
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return spool.Fill(plainText(body))
	})
	if err != nil {
		return err
	}
	defer state.Close()
	if it.digest != "" && it.digest != state.SHA256() {
		return errors.New("the file changed during the backfill; run it again")
	}
	if id, ours := it.outbound[state.SHA256()]; ours {
		it.Outcome, it.storedAs = Present, id
		return nil
	}
	if it.findPins != nil {
		if it.Pins, err = it.findPins(ctx); err != nil {
			return err
		}
	}
	outcome, err := l.Store.add(ctx, it.Past, state)
	if err != nil {
		return err
	}
	it.Outcome, it.storedAs = Loaded, it.ID
	if outcome == ingest.Unchanged {
		it.Outcome = Present
	}
	return nil
}

// plainText converts a file that has a byte-order mark, and passes any other through untouched.
func plainText(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// fatal is an error that every later version would meet too.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

func isFatal(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.As(err, new(fatal)) || platform.Status(err) == http.StatusUnauthorized)
}

// forEach runs do on several items at once, starting them in order, until one fails.
func forEach[T any](ctx context.Context, workers int, items []T, do func(context.Context, T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, item := range items {
		if running.Err() != nil {
			break
		}
		group.Go(func() error { return do(running, item) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
