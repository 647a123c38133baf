package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/pipeline/ingest"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/internal/store/blobstore/bucket"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/internal/store/register"
)

const (
	deniedNote      = "the credentials may not list old versions, so only current objects are read. On S3, allow s3:ListBucketVersions and s3:GetObjectVersion"
	unversionedNote = "the bucket's versioning was off at the last write, so it keeps no history, and a state that is overwritten between two polls is missed"
)

// unlistedError means that a bucket will not list a key's versions. Its note is the same for every key.
type unlistedError struct {
	error
	note string
}

func (e unlistedError) Unwrap() error { return e.error }

func explainListing(err error) error {
	switch {
	case errors.Is(err, bucket.ErrNoVersions):
		return unlistedError{err, source.NoVersionsNote}
	case errors.Is(err, bucket.ErrDenied):
		return unlistedError{err, deniedNote}
	default:
		return err
	}
}

// catchUpKey takes in a key's new versions, oldest first, and stops at the first that fails.
func (w *watcher) catchUpKey(ctx context.Context, r *report, c change) error {
	read, err := w.Ingester.Ledger.Head(ctx, c.Workspace)
	if err != nil {
		return err
	}
	head := read.Version
	pending, exists, err := w.pending(ctx, &c, head)
	unlisted, isUnlisted := errors.AsType[unlistedError](err)
	// A key that has been followed version by version waits for a withdrawn permission, so that it skips none.
	byVersion := head != nil && head.Source.IsKey(c.Key) && head.Source.ID != c.Key
	if isUnlisted && (!byVersion || errors.Is(err, bucket.ErrNoVersions)) {
		pending, exists, err = nil, c.listed != nil, nil
		if exists && c.listed.ID != c.Last {
			pending = []bucket.Object{*c.listed}
		}
	}
	if err != nil {
		if c.listed != nil {
			r.behind(c.listed.Time)
		}
		return err
	}
	next := *c.keyPosition
	if c.listed == nil && exists {
		// The bucket still has the key, but the rules now leave it out, or it has just come back.
		next.Tag, next.Deleted = "", true
		return w.savePosition(ctx, c.keyPosition, next)
	}
	for n, o := range pending {
		head, next.NotState, err = w.takeIn(ctx, c, o, head)
		next.Last, next.LastTime, next.VersionsNote = o.ID, o.Time, unlisted.note
		if o.Unversioned() {
			next.VersionsNote = unversionedNote
		}
		if err == nil && n < len(pending)-1 {
			err = w.savePosition(ctx, c.keyPosition, next)
		}
		if errors.Is(err, bucket.ErrOverwritten) || errors.Is(err, ingest.ErrHeadMoved) {
			return w.Registers.HintPoll()
		}
		if err != nil {
			r.behind(o.Time)
			return err
		}
	}
	if !exists || c.Tag == "" {
		if err := w.Ingester.SetDeletedAtSource(ctx, c.Workspace, c.Key, !exists); err != nil {
			return err
		}
	}
	next.Tag, next.Deleted = "", !exists
	if exists {
		next.Tag = tagOf(*c.listed)
	}
	return w.savePosition(ctx, c.keyPosition, next)
}

func (w *watcher) savePosition(ctx context.Context, held *keyPosition, next keyPosition) error {
	err := register.New[keyPosition](w.Registers, w.registerPrefix()+digest(next.Key)).Update(ctx, func(stored *keyPosition) { *stored = next })
	if err == nil {
		*held = next
	}
	return err
}

// pending returns the versions to take in, oldest first, and whether the key has a current one. It also sets c.earlier.
func (w *watcher) pending(ctx context.Context, c *change, head *record.Version) (pending []bucket.Object, exists bool, _ error) {
	headIsOwn := head != nil && head.Source.IsKey(c.Key)
	since := c.LastTime
	if c.Last == "" && headIsOwn {
		since = head.Time
	}
	complete := false
	for o, err := range w.bucket.KeyVersions(ctx, c.Key) {
		if err != nil {
			return nil, false, explainListing(err)
		}
		if o.Deleted {
			continue
		}
		exists = exists || o.Current
		// If the last version has been removed from the bucket, an older one may be current again.
		complete = complete || o.ID == c.Last || o.Time.Before(since) && !o.Current
		switch {
		case !complete:
			// The head's own version is sent again, in case its write was interrupted.
			pending = append(pending, o)
			complete = headIsOwn && o.ID == head.ID || since.IsZero() && !o.Repeats
		case head == nil && w.History > 0 && !o.Repeats:
			c.earlier = append(c.earlier, o)
		}
		if complete && (head != nil || w.History == 0 || len(c.earlier) == maxPreviousTries) {
			break
		}
	}
	slices.Reverse(pending)
	return pending, exists, nil
}

// takeIn returns the head after an object version. If that is not state, notState says why.
func (w *watcher) takeIn(ctx context.Context, c change, o bucket.Object, head *record.Version) (_ *record.Version, notState string, _ error) {
	if o.Repeats {
		return head, c.NotState, nil
	}
	write := ingest.Write{
		Origin: ingest.Origin{Workspace: c.Workspace, Source: record.Source{Kind: record.FromBucket, ID: o.Name()}},
		ID:     o.ID, Followed: &ingest.Followed{Written: o.Time},
	}
	if wanted, err := w.chooseID(ctx, &write, o, head); !wanted {
		return head, "", err
	}
	result, err := w.write(ctx, c, write, o)
	if refusal, ok := errors.AsType[*ingest.Refusal](err); ok && refusal.Reason == ingest.NotState {
		w.Log.Warn("passed over an object that is not state", zap.String("object", o.Name()), zap.Error(err))
		return head, refusal.Message, w.warn(ctx, c, head, fmt.Sprintf("the bucket's %q was passed over: %s", c.Key, refusal.Message))
	}
	warning := ""
	switch {
	case errors.Is(err, errDeletedCopy):
		return head, "", nil
	case err != nil:
		return head, "", err
	case result.Outcome == api.Accepted:
		head = &result.Version
	case result.Outcome == api.KeptAsHistory:
		warning = fmt.Sprintf("the bucket's %q was kept as history (%s), because %s", c.Key, result.Version.ID, result.Note)
	}
	if result.Outcome != api.Unchanged {
		w.taken.Inc()
	}
	return head, "", w.warn(ctx, c, head, warning)
}

// chooseID reports false for a version that was deleted from statemill, which following never brings back.
func (w *watcher) chooseID(ctx context.Context, write *ingest.Write, o bucket.Object, head *record.Version) (wanted bool, _ error) {
	var stored *record.Version
	for _, id := range slices.DeleteFunc([]string{o.ID, o.FormerID}, func(id string) bool { return id == "" }) {
		deleted, err := w.Ingester.Catalog.IsDeleted(ctx, write.Workspace, id)
		if deleted || err != nil {
			return false, err
		}
		if stored, err = w.Ingester.Catalog.Version(ctx, write.Workspace, id); err != nil {
			return false, err
		}
		if stored != nil {
			write.ID = id
			break
		}
	}
	if head == nil {
		return true, nil
	}
	write.Followed.HeadID = head.ID
	// The bucket has gone back to a version that was the head before, so the head moves to a new copy of it.
	if o.Current && stored != nil && stored.Live() && stored.ID != head.ID && head.Source.IsKey(o.Key) {
		write.ID, write.Followed.Written = fmt.Sprint(o.ID, "-", head.Number+1), time.Now()
	}
	return true, nil
}

func (w *watcher) write(ctx context.Context, c change, write ingest.Write, o bucket.Object) (ingest.Result, error) {
	if o.Size > w.Ingester.MaxSize {
		return ingest.Result{}, w.Ingester.TooLarge()
	}
	body, err := w.bucket.OpenObject(ctx, o)
	if err != nil {
		return ingest.Result{}, err
	}
	defer body.Close()
	state, err := w.Ingester.Read(source.PlainState(body, w.Ingester.MaxSize))
	if err != nil {
		return ingest.Result{}, err
	}
	defer state.Close()
	if write.Followed.HeadID == "" {
		// Only a write that a poll sees as new may bring the same bytes back on purpose.
		if !o.Current || c.Last == "" {
			if err := w.requireNotDeleted(ctx, c, state); err != nil {
				return ingest.Result{}, err
			}
		}
		w.loadPrevious(ctx, c)
	}
	return w.Ingester.Live(ctx, write, state)
}

var errDeletedCopy = errors.New("a version with the same bytes was deleted")

// requireNotDeleted is for an object version that only repeated the head, and so has no tombstone of its own.
func (w *watcher) requireNotDeleted(ctx context.Context, c change, state *ingest.State) error {
	past := pastStore{localStore: w.store}
	err := past.readTombstones(ctx, c.Workspace)
	if past.deletedStates[state.SHA256()] {
		return errDeletedCopy
	}
	return catalog.UnlessDamage(err)
}

// warn sets or clears what `status` says of a workspace for as long as it has this head.
func (w *watcher) warn(ctx context.Context, c change, head *record.Version, warning string) error {
	if head == nil {
		return nil
	}
	return w.Ingester.Catalog.UpdateSourceNote(ctx, c.Workspace, func(note *record.SourceNote) {
		note.Warning, note.WarningHead = warning, ""
		if warning != "" {
			note.WarningHead = head.ID
		}
	})
}
