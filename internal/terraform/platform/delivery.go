package platform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/record"
)

const (
	// maxTries is how often a step is tried under one lock, before the caller is told.
	maxTries = 3
	// finalizeTimeout is how long the platform may keep a fully uploaded version pending.
	finalizeTimeout = 10 * time.Minute
	// maxCompared bounds the download of a state that may be someone else's.
	maxCompared = 4 << 30
)

// errDelivered ends a delivery whose version turns out to be on the platform already.
var errDelivered = errors.New("already delivered")

// RefusedError means that the platform turned a version down at the last of its tries.
type RefusedError struct{ error }

// finalError wraps an error after which another try under the same lock is useless or unsafe.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Sender delivers versions. It remembers what saves calls, and is safe for concurrent use.
type Sender struct {
	Client *Client
	// SettleTime is how long a request with an unknown outcome gets to show its effect before the
	// version is created again.
	SettleTime time.Duration
	// MaxPause bounds the pause before a call is repeated. The default is 2 s.
	MaxPause time.Duration
	// DedicatedUser says that only statemill uses the token's user. The platform refuses to release
	// another user's lock, so an ordinary unlock is then a safe test of a lock that shows no reason.
	DedicatedUser bool

	// holderID is how the platform has named us as the holder of a lock, if it has.
	holderID atomic.Pointer[string]
	// workspaceIDs maps org/name to the platform's ID for it.
	workspaceIDs sync.Map
	// finalizeLag is about how long the platform takes to finalize a version, in nanoseconds.
	finalizeLag atomic.Int64
}

// pauses spaces repeated calls. With 0 tries, only the context ends them.
func (s *Sender) pauses(tries uint) retry.Policy {
	return retry.Policy{First: 100 * time.Millisecond, Max: cmp.Or(s.MaxPause, 2*time.Second), Tries: tries}
}

// Delivery is one version to send, and the condition for sending it.
type Delivery struct {
	Draft Draft
	// SHA256 is the raw state's, in hex.
	SHA256 string
	// Previous, if set, is the version that the platform should have as current. It saves a download.
	Previous *record.PlatformVersion
	// Check decides, under the lock, whether the version may follow the platform's current one, which
	// is zero if there is none. digest is the SHA-256 of that state, or "" if it cannot be one of ours.
	Check func(current Version, digest string) error
}

// Delivered is a version that is on the platform.
type Delivered struct {
	ID string
	// Note says why the draft's JSON state is not there. It is empty if it is, or if the draft had none.
	Note string
}

// transfer is a Delivery under way.
type transfer struct {
	*Session
	Delivery
	// created is the platform's version, once there is one.
	created Version
	note    string
}

// Deliver locks the workspace, checks its current version, creates the new one, uploads its content
// and waits until it is finalized. The caller must call Release whatever the result. When all goes
// well, the two make five API calls.
//
// It may be repeated after any failure, here or in another process, because it asks the platform
// whether the version has arrived before it sends.
func (s *Session) Deliver(ctx context.Context, d Delivery) (_ Delivered, err error) {
	defer func() { s.failed = s.failed || err != nil }()
	if err := s.perform(ctx, s.acquire); err != nil {
		return Delivered{}, err
	}
	t := &transfer{Session: s, Delivery: d}
	// JSON goes first, so that a crash cannot leave a finished version without it.
	send := []step{t.checkCurrent, t.create, t.uploadJSON, t.uploadRaw, t.awaitFinalized}
	steps := send
	// Trying again at once keeps a pending version from holding the lock through the caller's backoff.
	retryable := func(err error) bool { return !errors.As(err, new(finalError)) }
	err = retry.Run(ctx, t.pauses(maxTries), retryable, func() error {
		err := s.perform(ctx, steps...)
		steps = append([]step{s.confirmLock}, send...)
		return err
	})
	if err != nil && !errors.Is(err, errDelivered) {
		return Delivered{}, err
	}
	// A 200 for an upload does not prove that the platform kept it.
	if d.Draft.JSON != nil && t.note == "" && !t.created.JSON.Offered() {
		t.note = "the platform shows no JSON state for it"
	}
	return Delivered{ID: t.created.ID, Note: t.note}, nil
}

type step func(context.Context) error

func (s *Session) perform(ctx context.Context, steps ...step) error {
	for _, next := range steps {
		if err := s.mayProceed(); err != nil {
			return err
		}
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkCurrent is also how an earlier attempt with an unknown outcome is resolved.
func (t *transfer) checkCurrent(ctx context.Context) error {
	current, err := t.newestVersion(ctx)
	if err != nil {
		return err
	}
	digest, err := t.digestOf(ctx, current)
	if err != nil {
		return err
	}
	if digest != t.SHA256 {
		if err := t.Check(current, digest); err != nil {
			return finalError{err}
		}
		return nil
	}
	// A paused worker may have begun a second copy. Only a newer version can free the lock from
	// that, so this is the one duplicate that is allowed.
	if t.blockedByPending && IsAbout(t.unlock(ctx), TopicPending) {
		t.blockedByPending = false
		return nil
	}
	t.created = current
	return finalError{errDelivered}
}

// newestVersion saves the listing if nothing can have been sent before.
func (t *transfer) newestVersion(ctx context.Context) (Version, error) {
	if t.mayHaveSent {
		return t.Client.Newest(ctx, t.workspace)
	}
	current, _, err := t.Client.Current(ctx, t.workspace)
	return current, err
}

// digestOf returns the SHA-256 of a version's state, or "" if it cannot be ours. The platform tells
// neither checksum nor lineage, so a version with an unfamiliar ID has to be downloaded.
func (t *transfer) digestOf(ctx context.Context, v Version) (string, error) {
	switch {
	case t.Previous != nil && v.ID == t.Previous.PlatformID:
		return t.Previous.SHA256, nil
	case v.Status != Finalized:
		return "", nil // There is no version, or its data has been deleted.
	default:
		return t.Client.SHA256(ctx, v.Raw, max(maxCompared, t.Draft.Raw.Size))
	}
}

func (t *transfer) create(ctx context.Context) (err error) {
	draft := t.Draft
	t.mayHaveSent = true
	t.created, err = t.Client.Create(ctx, t.workspace.ID, draft)
	if draft.RunID != "" && (Status(err) == http.StatusNotFound || Status(err) == http.StatusUnprocessableEntity) {
		// A producer's run need not be one of the platform's, and is not worth stopping for.
		draft.RunID = ""
		t.created, err = t.Client.Create(ctx, t.workspace.ID, draft)
	}
	switch Status(err) {
	case http.StatusBadRequest, http.StatusConflict, http.StatusPreconditionFailed,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return RefusedError{err}
	}
	if err != nil && !IsRefused(err) && t.Client.inline.Load() {
		// The request held the whole version, and the platform may still be working on it.
		_ = retry.Sleep(ctx, t.SettleTime)
	}
	return err
}

func (t *transfer) uploadJSON(ctx context.Context) error {
	if t.Draft.JSON == nil || !t.created.RawUpload.Offered() {
		return nil
	}
	if !t.created.JSONUpload.Offered() {
		t.note = "the platform does not take JSON state"
		return nil
	}
	err := t.Client.Upload(ctx, t.created.JSONUpload, *t.Draft.JSON)
	if Status(err) == http.StatusRequestEntityTooLarge {
		t.note = "the platform refused its JSON state as too large"
		return nil
	}
	if err == nil {
		t.note = ""
	}
	return err
}

func (t *transfer) uploadRaw(ctx context.Context) error {
	if !t.created.RawUpload.Offered() {
		return nil // The content went inline.
	}
	err := t.Client.Upload(ctx, t.created.RawUpload, t.Draft.Raw)
	// If only the reply was lost, the version is about to finalize, and another would be a duplicate.
	if err != nil && !IsRefused(err) && t.poll(ctx, t.SettleTime) == nil {
		return nil
	}
	return err
}

// awaitFinalized first waits about as long as the platform has been taking, so that one question
// is usually enough.
func (t *transfer) awaitFinalized(ctx context.Context) error {
	if t.created.Status == Finalized {
		return nil
	}
	start, lag := time.Now(), time.Duration(t.finalizeLag.Load())
	if err := retry.Sleep(ctx, lag); err != nil {
		return err
	}
	if t.refresh(ctx) == nil && t.created.Status == Finalized {
		t.finalizeLag.Store(int64(max(0, lag-lag/20-time.Millisecond)))
		return nil
	}
	slow := t.created.Status == Pending
	err := t.poll(ctx, finalizeTimeout)
	if err == nil && slow {
		// The estimate at most doubles, so that one huge state does not slow every other.
		t.finalizeLag.Store(int64(min(time.Since(start), 2*lag+t.pauses(0).First, t.pauses(0).Max)))
	}
	return err
}

func (t *transfer) refresh(ctx context.Context) error {
	v, err := t.Client.Version(ctx, t.created.ID)
	if err == nil {
		t.created.Status, t.created.JSON = v.Status, v.JSON
	}
	return err
}

// poll asks about the created version until it has finalized, for at most limit.
func (t *transfer) poll(ctx context.Context, limit time.Duration) error {
	for start := time.Now(); t.created.Status == Pending && time.Since(start) < limit; {
		if err := retry.Sleep(ctx, t.pauses(0).Pause(start)); err != nil {
			return err
		}
		if err := retry.Run(ctx, t.pauses(maxTries), retry.Always, func() error { return t.refresh(ctx) }); err != nil {
			// The next delivery waits for a pending version, where a try under this lock would replace it.
			return finalError{err}
		}
	}
	if t.created.Status != Finalized {
		return fmt.Errorf("the platform's version %.64q is %.40q instead of finalized", t.created.ID, t.created.Status)
	}
	return nil
}
