package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"

	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/record"
)

const (
	// FailedDir has the records of the failures.
	FailedDir = "failed/"
	// A refused event holds state, so it is kept apart from the record that listings read.
	failedEventsDir = "failed-events/"
)

func failureKey(id string) string { return FailedDir + escape(id) + ".json" }

// PutFailure keeps a failure, with the event that was refused, if any.
func (c *Catalog) PutFailure(ctx context.Context, f record.Failure, event []byte) error {
	if f.Stage == record.StageIngest {
		f.EventSHA256 = fmt.Sprintf("%x", sha256.Sum256(event))
		if err := c.writeSecret(ctx, failedEventsDir+escape(f.ID), bytes.NewReader(event), c.blobs.Write); err != nil {
			return err
		}
	}
	return put(ctx, c, failureKey(f.ID), f)
}

// Failure returns one failure, or nil if there is none.
func (c *Catalog) Failure(ctx context.Context, id string) (*record.Failure, error) {
	if !record.ValidID(id) {
		return nil, nil
	}
	return get[record.Failure](ctx, c, failureKey(id))
}

// FailedEvent returns the event that a failure of ingest refused.
func (c *Catalog) FailedEvent(ctx context.Context, f record.Failure) ([]byte, error) {
	key := failedEventsDir + escape(f.ID)
	event, err := c.getSecret(ctx, key)
	if err == nil && f.EventSHA256 != "" && f.EventSHA256 != fmt.Sprintf("%x", sha256.Sum256(event)) {
		return nil, readError(key, record.ErrCorrupt)
	}
	return event, err
}

// FailureIDs returns, in order, every ID that has a failure's record or a refused event.
func (c *Catalog) FailureIDs(ctx context.Context) ([]string, error) {
	records, errRecords := c.blobs.List(ctx, FailedDir)
	refused, errRefused := c.blobs.List(ctx, failedEventsDir)
	ids := append(records, refused...)
	for i, key := range ids {
		ids[i] = idOf(key)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return !record.ValidID(id) }), cmp.Or(errRecords, errRefused)
}

// DeleteFailure forgets a failure and its event.
func (c *Catalog) DeleteFailure(ctx context.Context, id string) error {
	return c.deleteAll(ctx, failedEventsDir+escape(id), failureKey(id))
}

// CountFailures returns the number of kept failures.
func (c *Catalog) CountFailures(ctx context.Context) (int, error) {
	keys, err := c.blobs.List(ctx, FailedDir)
	return len(keys), err
}

// Failures yields the kept failures in order of ID, after the given ID if there is one. One whose
// record is damaged has only its ID, and says so.
func (c *Catalog) Failures(ctx context.Context, after string) iter.Seq2[record.Failure, error] {
	const width = 16
	query := blobstore.Query{Prefix: FailedDir}
	if after != "" {
		query.After = failureKey(after)
	}
	return parallel.FlatMap(ctx, width, c.blobs.Scan(ctx, query), func(ctx context.Context, key string) ([]record.Failure, error) {
		f, err := c.Failure(ctx, idOf(key))
		switch {
		case IsDamage(err):
			return []record.Failure{{ID: idOf(key), Reason: record.ReasonDamaged, Message: DescribeDamage(err)}}, nil
		case f == nil:
			return nil, err
		default:
			return []record.Failure{*f}, nil
		}
	})
}
