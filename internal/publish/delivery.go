package publish

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/platform"
)

const (
	// tries is how often a step is tried under one lock, before the workspace backs off.
	tries = 3
	// finalizeLimit is how long the platform may keep a whole version pending.
	finalizeLimit = 10 * time.Minute
	// Questions about a pending version come at intervals between these two.
	minPoll = 100 * time.Millisecond
	maxPoll = 2 * time.Second
)

// errDelivered ends a delivery whose version turns out to be on the platform already.
var errDelivered = errors.New("already delivered")

// delivery is one version's way to the platform.
type delivery struct {
	*Publisher
	lease  *lease
	lock   *lock
	parcel *parcel
	// last is what the platform should have as current, or nil if nothing was published or adopted.
	last *ledger.Anchor

	// created is the platform's version, once there is one.
	created platform.Version
	// refusal is set if the last try ended with the platform turning the version down.
	refusal error
}

type step func(context.Context) error

// run locks the workspace and sends the version. It leaves the unlock to the caller, who must do
// that whatever the result. When all goes well, this and the unlock make five API calls.
func (d *delivery) run(work context.Context) (catalog.Receipt, error) {
	ctx, cancel := context.WithCancel(d.lease.ctx)
	defer cancel()
	defer context.AfterFunc(work, cancel)()

	if err := d.perform(ctx, d.acquire); err != nil {
		return catalog.Receipt{}, err
	}
	// JSON goes first, so that a crash cannot leave a finished version without it.
	send := []step{d.compare, d.create, d.uploadJSON, d.uploadRaw, d.awaitFinalized}
	err := d.perform(ctx, send...)
	// Trying again at once keeps a pending version from holding the lock through a backoff.
	for try := 1; try < tries && worthRetrying(ctx, err); try++ {
		d.refusal = nil
		if err = pause(ctx, time.Duration(try)*minPoll); err == nil {
			err = d.perform(ctx, append([]step{d.lock.confirm}, send...)...)
		}
	}
	switch {
	case d.refusal != nil:
		return catalog.Receipt{}, stop(ReasonRefused, "%v. Put that right and run `statemill retry %s`, or pass over this version with %s",
			d.refusal, d.parcel.Workspace, skipCommand(d.parcel.Version))
	case err != nil && !errors.Is(err, errDelivered):
		return catalog.Receipt{}, err
	}
	return catalog.Receipt{
		Outcome: catalog.Published, Time: time.Now().UTC(), PlatformID: d.created.ID,
		WithJSON: d.parcel.note == "", Note: d.parcel.note,
	}, nil
}

func worthRetrying(ctx context.Context, err error) bool {
	_, known := errors.AsType[*obstacle](err)
	return err != nil && !known && !errors.Is(err, errDelivered) && ctx.Err() == nil
}

func (d *delivery) perform(ctx context.Context, steps ...step) error {
	for _, next := range steps {
		if err := d.lease.check(); err != nil {
			return err
		}
		d.client.Share(d.peers.Working())
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *delivery) acquire(ctx context.Context) error { return d.lock.acquire(ctx, d.parcel.ID) }

func (d *delivery) create(ctx context.Context) (err error) {
	draft := d.parcel.draft
	d.created, err = d.client.Create(ctx, d.lock.workspace.ID, draft)
	if status := platform.Status(err); draft.RunID != "" && (status == http.StatusNotFound || status == http.StatusUnprocessableEntity) {
		// A producer's run need not be one of the platform's, and is not worth stopping for.
		draft.RunID = ""
		d.created, err = d.client.Create(ctx, d.lock.workspace.ID, draft)
	}
	switch platform.Status(err) {
	case http.StatusBadRequest, http.StatusConflict, http.StatusPreconditionFailed,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		d.refusal = err
	}
	if err != nil && !platform.Refused(err) && d.client.Inline() {
		// The request held the whole version, and the platform may still be working on it.
		_ = pause(ctx, d.config.Settle)
	}
	return err
}

func (d *delivery) uploadJSON(ctx context.Context) error {
	document := d.parcel.draft.JSON
	if document == nil || !d.created.RawUpload.Offered() {
		return nil
	}
	if !d.created.JSONUpload.Offered() {
		d.parcel.note = "the platform does not take JSON state"
		return nil
	}
	err := d.client.Upload(ctx, d.created.JSONUpload, *document)
	if platform.Status(err) == http.StatusRequestEntityTooLarge {
		d.parcel.note = "the platform refused its JSON state as too large"
		return nil
	}
	if err == nil {
		d.parcel.note = ""
	}
	return err
}

func (d *delivery) uploadRaw(ctx context.Context) error {
	if !d.created.RawUpload.Offered() {
		return nil
	}
	err := d.client.Upload(ctx, d.created.RawUpload, d.parcel.draft.Raw)
	// If only the reply was lost, the version is about to finalize, and another would be a duplicate.
	if err != nil && !platform.Refused(err) && d.poll(ctx, d.config.Settle) == nil {
		return nil
	}
	return err
}

// awaitFinalized first waits about as long as the platform has been taking, so that one question
// is usually enough.
func (d *delivery) awaitFinalized(ctx context.Context) error {
	if d.created.Status == platform.Finalized {
		return nil
	}
	start, lag := time.Now(), time.Duration(d.finalizeLag.Load())
	if err := pause(ctx, lag); err != nil {
		return err
	}
	if d.refresh(ctx) == nil && d.created.Status == platform.Finalized {
		d.finalizeLag.Store(int64(max(0, lag-lag/20-time.Millisecond)))
		return nil
	}
	slow := d.created.Status == platform.Pending
	err := d.poll(ctx, finalizeLimit)
	if err == nil && slow {
		// Doubling at most keeps one huge state from slowing every other.
		d.finalizeLag.Store(int64(min(time.Since(start), 2*lag+minPoll, maxPoll)))
	}
	return err
}

func (d *delivery) refresh(ctx context.Context) error {
	v, err := d.client.Version(ctx, d.created.ID)
	if err == nil {
		d.created.Status = v.Status
	}
	return err
}

// poll asks about the created version until it has finalized, for at most limit.
func (d *delivery) poll(ctx context.Context, limit time.Duration) error {
	failures := 0
	for start := time.Now(); d.created.Status == platform.Pending && time.Since(start) < limit; {
		if err := pause(ctx, backoff(start, minPoll, maxPoll)); err != nil {
			return err
		}
		if err := d.refresh(ctx); err == nil {
			failures = 0
		} else if failures++; failures == tries {
			// The next visit waits for a pending version, where a try under this lock would replace it.
			return hold(ReasonError, "%v", err)
		}
	}
	if d.created.Status != platform.Finalized {
		return fmt.Errorf("the platform's version %.64q is %.40q instead of finalized", d.created.ID, d.created.Status)
	}
	return nil
}
