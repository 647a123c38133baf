package catalog

import (
	"context"
	"iter"
	"path"
	"strings"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/internal/iters"
	"github.com/statemill/statemill/internal/record"
)

const (
	failedDir = "failed/"
	// A refused event holds state, so it is kept apart from the record that listings read.
	failedEventsDir = "failed-events/"
)

func failureKey(id string) string { return failedDir + escape(id) + ".json" }

// PutFailure keeps a failure, with the event that was refused, if any.
func (c *Catalog) PutFailure(ctx context.Context, f record.Failure, event []byte) error {
	if f.Stage == record.StageIngest {
		if err := c.blobs.Put(ctx, failedEventsDir+escape(f.ID), event); err != nil {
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
	return optional(get[record.Failure](ctx, c, failureKey(id)))
}

// FailedEvent returns the event that a failure of ingest refused.
func (c *Catalog) FailedEvent(ctx context.Context, f record.Failure) ([]byte, error) {
	return c.blobs.Get(ctx, failedEventsDir+escape(f.ID))
}

// DeleteFailure forgets a failure and its event.
func (c *Catalog) DeleteFailure(ctx context.Context, id string) error {
	return c.deleteAll(ctx, failedEventsDir+escape(id), failureKey(id))
}

// CountFailures returns the number of kept failures.
func (c *Catalog) CountFailures(ctx context.Context) (int, error) {
	keys, err := c.blobs.List(ctx, failedDir)
	return len(keys), err
}

// Failures yields the kept failures in order of ID, after the given ID if there is one.
func (c *Catalog) Failures(ctx context.Context, after string) iter.Seq2[record.Failure, error] {
	return iters.Map(c.blobs.Scan(ctx, blobstore.Query{Prefix: failedDir, After: failureKey(after)}), func(key string) (*record.Failure, error) {
		return c.Failure(ctx, unescape(strings.TrimSuffix(path.Base(key), ".json")))
	})
}
