package ledger

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/pkg/events"
)

// ErrLost means that the blob store has versions that the ledger does not know.
var ErrLost = errors.New("the blob store has history that the ledger lacks: check --nats-url, and if the NATS data is lost, run `statemill recover`")

// sharedIdentity returns the ID that ties the ledger to the blob store, and sets it on first use. A
// ledger with the wrong store, or the reverse, would answer "no state" for a workspace that has some.
func sharedIdentity(ctx context.Context, js jetstream.JetStream, cat *catalog.Catalog, config Config) (string, error) {
	stored, err := cat.Identity(ctx)
	if err != nil {
		return "", err
	}
	stream, err := js.Stream(ctx, ledgerStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if err := requireEmpty(ctx, cat); err != nil {
			return "", err
		}
		// Of several processes that start at once, one creates the stream and the rest take its ID.
		stream, err = js.CreateStream(ctx, config.streams(record.NewID(""))[0])
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = js.Stream(ctx, ledgerStream)
		}
	}
	if err != nil {
		return "", fmt.Errorf("opening the ledger: %w", err)
	}

	identity, err := identityOf(stream)
	if err != nil {
		return "", err
	}
	if stored != identity {
		// Another process may have set the ID, and begun to write, since the first read.
		if stored, err = cat.Identity(ctx); err != nil {
			return "", err
		}
	}
	switch {
	case stored == identity:
		return identity, nil
	case identity == restoring:
		return "", errors.New("a recovery has not finished: let `statemill recover` end, or run it again")
	case stream.CachedInfo().State.LastSeq > 0:
		return "", errWrongStore
	}
	if err := requireEmpty(ctx, cat); err != nil {
		return "", err
	}
	return identity, cat.SetIdentity(ctx, identity)
}

var errWrongStore = errors.New("this blob store does not belong to the ledger in NATS: check --blob-url and --nats-url")

func identityOf(ledger jetstream.Stream) (string, error) {
	metadata := ledger.CachedInfo().Config.Metadata
	if format, _ := strconv.Atoi(metadata[metaFormat]); format > record.Format {
		return "", fmt.Errorf("the ledger has format %d, and this statemill reads up to %d: upgrade it", format, record.Format)
	}
	return metadata[metaIdentity], nil
}

func requireEmpty(ctx context.Context, cat *catalog.Catalog) error {
	for _, err := range cat.Workspaces(ctx, events.Workspace{}) {
		if err != nil {
			return err
		}
		return ErrLost
	}
	return nil
}
