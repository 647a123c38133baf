package catalog

import (
	"context"
	"iter"
	"path"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/pkg/events"
)

// Stage names the part of the pipeline that gave up on a job.
type Stage string

// The stages that can give up. A publisher stops its workspace instead.
const (
	StageIngest Stage = "ingest"
	StageRender Stage = "render"
)

// Failure is a job that was given up.
type Failure struct {
	// ID is the same each time the same job fails.
	ID    string `json:"id"`
	Stage Stage  `json:"stage"`
	// Workspace is zero for an event that named none.
	Workspace events.Workspace `json:"workspace,omitzero"`
	// VersionID is set for a render.
	VersionID string    `json:"version_id,omitempty"`
	Reason    string    `json:"reason"`
	Message   string    `json:"message"`
	Time      time.Time `json:"time"`
}

const (
	failedDir = "failed/"
	// A refused event holds state, so it is kept apart from the record that listings read.
	failedEventsDir = "failed-events/"
)

func failureKey(id string) string { return failedDir + escape(id) + ".json" }

// PutFailure keeps a failure, with the event that was refused, if any.
func (c *Catalog) PutFailure(ctx context.Context, f Failure, event []byte) error {
	if f.Stage == StageIngest {
		if err := c.blobs.Put(ctx, failedEventsDir+escape(f.ID), event); err != nil {
			return err
		}
	}
	return put(ctx, c, failureKey(f.ID), f)
}

// Failure returns one failure, or nil if there is none.
func (c *Catalog) Failure(ctx context.Context, id string) (*Failure, error) {
	if !ValidID(id) {
		return nil, nil
	}
	return optional(get[Failure](ctx, c, failureKey(id)))
}

// FailedEvent returns the event that a failure of ingest refused.
func (c *Catalog) FailedEvent(ctx context.Context, f Failure) ([]byte, error) {
	return c.blobs.Get(ctx, failedEventsDir+escape(f.ID))
}

// DeleteFailure forgets a failure and its event.
func (c *Catalog) DeleteFailure(ctx context.Context, id string) error {
	if err := c.blobs.Delete(ctx, failedEventsDir+escape(id)); err != nil {
		return err
	}
	return c.blobs.Delete(ctx, failureKey(id))
}

// CountFailures returns the number of kept failures.
func (c *Catalog) CountFailures(ctx context.Context) (int, error) {
	keys, err := c.blobs.List(ctx, failedDir)
	return len(keys), err
}

// Failures yields the kept failures in order of ID, after the given ID if there is one.
func (c *Catalog) Failures(ctx context.Context, after string) iter.Seq2[Failure, error] {
	return func(yield func(Failure, error) bool) {
		for key, err := range c.blobs.Scan(ctx, blobstore.Query{Prefix: failedDir, After: failureKey(after)}) {
			var f *Failure
			if err == nil {
				f, err = c.Failure(ctx, unescape(strings.TrimSuffix(path.Base(key), ".json")))
			}
			if err != nil {
				yield(Failure{}, err)
				return
			}
			if f != nil && !yield(*f, nil) {
				return
			}
		}
	}
}
