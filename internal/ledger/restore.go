package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/record"
)

// restoring is the identity of a ledger that is being rebuilt. No server opens such a ledger.
const restoring = "restoring"

// Rebuild opens the ledger whatever it has lost, and calls fill to put that back. Servers refuse to
// start from then until a call has succeeded.
func Rebuild(ctx context.Context, conn *nats.Conn, cat *catalog.Catalog, config Config, fill func(*Ledger) error) error {
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	identity, err := cat.Identity(ctx)
	if err != nil {
		return err
	}
	if identity == "" {
		return errors.New("statemill has never used this blob store, so there is nothing to recover from: check --blob-url and --data-dir")
	}
	switch stream, err := js.Stream(ctx, ledgerStream); {
	case errors.Is(err, jetstream.ErrStreamNotFound):
	case err != nil:
		return fmt.Errorf("opening the ledger: %w", err)
	default:
		found, err := identityOf(stream)
		if err != nil {
			return err
		}
		if found != identity && found != restoring && stream.CachedInfo().State.LastSeq > 0 {
			return errWrongStore
		}
	}
	l, err := openStreams(ctx, js, cat, config, restoring)
	if err != nil {
		return err
	}
	if err := fill(l); err != nil {
		return err
	}
	_, err = openStreams(ctx, js, cat, config, identity)
	return err
}

// Restore adds those of a workspace's live versions, given oldest first, that come after its head,
// and returns how many that was. They are not rendered again, because the live queue does not read
// their subject.
func (l *Ledger) Restore(ctx context.Context, head Head, versions []record.Version) (restored int, err error) {
	known := head.Version
	for _, v := range versions {
		if known != nil && !v.Time.After(known.Time) {
			continue
		}
		head.Version = &v
		data, err := record.Encode(record.Head{Version: &v})
		if err == nil {
			// An interrupted run may have published this already. Next skips such duplicates.
			err = l.publish(ctx, subject("restored", v.Workspace)+".version", data)
		}
		if err != nil {
			return 0, fmt.Errorf("restoring %s@%s: %w", v.Workspace, v.ID, err)
		}
		restored++
	}
	if restored == 0 {
		return 0, nil
	}
	// Until this write, the workspace answers with an error and not with an old state.
	return restored, l.SetLock(ctx, head, head.Lock)
}
