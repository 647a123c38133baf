package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/streams"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// sharedIdentity returns the ID that ties the ledger to the blob store, and sets it on first use. A
// ledger with the wrong store, or the reverse, would answer "no state" for a workspace that has some.
func sharedIdentity(ctx context.Context, js jetstream.JetStream, cat *catalog.Catalog, config streams.Config) (string, error) {
	stored, err := storedIdentity(ctx, cat)
	if err != nil {
		return "", err
	}
	stream, err := js.Stream(ctx, streams.LedgerStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if err := requireEmpty(ctx, cat); err != nil {
			return "", err
		}
		// Of several processes that start at once, one creates the stream and the rest take its ID.
		stream, err = js.CreateStream(ctx, config.Definitions(record.NewID(""))[0])
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = js.Stream(ctx, streams.LedgerStream)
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
		if stored, err = storedIdentity(ctx, cat); err != nil {
			return "", err
		}
	}
	switch {
	case stored == identity:
		return identity, nil
	case identity == restoring:
		return "", errors.New("a recovery has not finished: let `statemill recover` end, or run it again")
	case stream.CachedInfo().State.LastSeq > 0:
		return identity, requireSharedVersion(ctx, stream, cat, stored)
	}
	if err := requireEmpty(ctx, cat); err != nil {
		return "", err
	}
	return identity, cat.SetIdentity(ctx, identity)
}

var errWrongStore = errors.New("this blob store does not belong to the ledger in NATS: check --blob-url and --nats-url")

func identityOf(ledger jetstream.Stream) (string, error) {
	metadata := ledger.CachedInfo().Config.Metadata
	if format, _ := strconv.Atoi(metadata[streams.MetaFormat]); format > record.Format {
		return "", fmt.Errorf("the ledger has format %d, and this statemill reads up to %d: upgrade it", format, record.Format)
	}
	return metadata[streams.MetaIdentity], nil
}

func requireEmpty(ctx context.Context, cat *catalog.Catalog) error {
	for _, err := range cat.Workspaces(ctx, events.Workspace{}) {
		return cmp.Or(err, streams.ErrLost)
	}
	return nil
}

// storedIdentity returns the blob store's ID, or "" if that is missing or damaged.
func storedIdentity(ctx context.Context, cat *catalog.Catalog) (string, error) {
	identity, err := cat.Identity(ctx)
	if catalog.IsDamage(err) {
		return "", nil
	}
	return identity, err
}

// requireSharedVersion is for a blob store that does not have the ledger's ID. If it has lost its ID,
// and holds one of the ledger's first versions, it is the right store after all.
func requireSharedVersion(ctx context.Context, ledger jetstream.Stream, cat *catalog.Catalog, storedID string) error {
	const maxTried = 100
	tried := 0
	for msg, err := range streams.Messages(ctx, ledger, versionSubjects(events.Workspace{Org: "*", Name: "*"}), 0) {
		if err != nil {
			return err
		}
		if storedID != "" || tried == maxTried {
			break
		}
		tried++
		v, _ := queue.DecodeJob(msg.Data) // An entry that cannot be read names no version.
		if stored, err := cat.Version(ctx, v.Workspace, v.ID); stored != nil || catalog.UnlessDamage(err) != nil {
			return err
		}
	}
	return errWrongStore
}

// Identity returns the ID that the blob store should have.
func (l *Ledger) Identity() string {
	return l.Streams.Ledger.CachedInfo().Config.Metadata[streams.MetaIdentity]
}
