package backfill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/platform"
)

const (
	// finalizeLimit is how long the platform may keep a whole version pending.
	finalizeLimit = 10 * time.Minute
	// settleLimit is how long to wait for a pending version that may never have got its state.
	settleLimit = 3 * time.Second
)

// Sent is a version that a replay has put on the platform.
type Sent struct {
	api.Version
	PlatformID string
	WithJSON   bool
}

// Run sends a plan's versions, each under a lock of its own: an unlock can delete all but the last
// version written under it. When ctx ends it finishes the version in hand, so that no lock is left.
func (r Replay) Run(ctx context.Context, plan *Plan, sent func(Sent)) error {
	if len(plan.Send) == 0 && plan.target.Lock.Reason == r.lockReason() {
		// An earlier replay was cut off between its last upload and its unlock.
		return (&replayLock{Replay: r, target: plan.target, possible: true}).release(ctx)
	}
	for _, v := range plan.Send {
		if err := ctx.Err(); err != nil {
			return err
		}
		result, err := r.send(ctx, plan, v)
		if err != nil {
			return fmt.Errorf("%s (serial %d): %w", v.ID, v.Serial, err)
		}
		plan.current = result.PlatformID
		sent(result)
	}
	return nil
}

func (r Replay) send(ctx context.Context, plan *Plan, v api.Version) (Sent, error) {
	d := &delivery{
		replayLock: replayLock{Replay: r, target: plan.target}, version: v, after: plan.current,
		// The run belongs to another workspace, so it is left out.
		draft: platform.Draft{Serial: int64(v.Serial), Lineage: v.Lineage, MD5: v.MD5},
	}
	// Everything is at hand before the lock is taken, because a pending version blocks the unlock.
	raw, err := r.Server.fetch(ctx, func() (io.ReadCloser, error) { return r.Server.client.Raw(ctx, r.Workspace, v.ID) })
	if err != nil {
		return Sent{}, err
	}
	defer raw.Close()
	d.draft.Raw = contentOf(raw)
	if v.Render.Status == api.Rendered {
		document, err := r.Server.fetchJSON(ctx, r.Workspace, v.ID)
		if err != nil {
			return Sent{}, err
		}
		defer document.Close()
		d.draft.JSON = new(contentOf(document))
	}
	if d.draft.Outputs, err = outputsOf(d.draft); err != nil {
		return Sent{}, err
	}

	ctx = context.WithoutCancel(ctx)
	result, err := retry(ctx, func() (Sent, error) { return d.attempt(ctx) })
	return result, errors.Join(err, d.release(ctx))
}

func outputsOf(draft platform.Draft) ([]byte, error) {
	if draft.JSON == nil {
		state, err := draft.Raw.Open()
		if err != nil {
			return nil, err
		}
		defer state.Close()
		return platform.OutputsOfRaw(state), nil
	}
	document, err := draft.JSON.Open()
	if err != nil {
		return nil, err
	}
	defer document.Close()
	return platform.OutputsOfJSON(document)
}

// delivery is one version's way to the platform.
type delivery struct {
	replayLock
	version api.Version
	draft   platform.Draft
	// after is the ID of the version that the platform should have as current, if any.
	after string
	// inDoubt is set once the platform may have this version's state.
	inDoubt bool
}

// attempt can be repeated after any failure, since it asks the platform before it sends.
func (d *delivery) attempt(ctx context.Context) (Sent, error) {
	inherited, err := d.acquire(ctx)
	if d.inDoubt = d.inDoubt || inherited; err == nil && d.inDoubt {
		err = d.settle(ctx)
	}
	if err != nil {
		return Sent{}, err
	}
	current, _, err := d.Client.Current(ctx, d.target)
	switch {
	case err != nil:
		return Sent{}, err
	case current.ID == "" && d.after != "":
		return Sent{}, fmt.Errorf("%s has lost its state during the replay", d.To)
	case current.ID != d.after:
		return Sent{d.version, current.ID, current.JSON.Offered()}, d.requireSame(ctx, current, d.version)
	}
	return d.create(ctx)
}

// settle gives a pending version time to finalize. Creating another meanwhile could duplicate it.
func (d *delivery) settle(ctx context.Context) error {
	versions, err := listVersions(ctx, d.Client, d.To, time.Now())
	if err == nil && len(versions) > 0 {
		_, err = d.await(ctx, versions[0], settleLimit)
	}
	d.inDoubt = err != nil
	return err
}

func (d *delivery) create(ctx context.Context) (Sent, error) {
	created, err := d.Client.Create(ctx, d.target.ID, d.draft)
	if err != nil {
		return Sent{}, err
	}
	result := Sent{d.version, created.ID, d.draft.JSON != nil}
	if !created.RawUpload.Offered() {
		return result, nil // It went inline.
	}
	// JSON goes first, so that a crash cannot leave a finished version without it.
	if result.WithJSON = result.WithJSON && created.JSONUpload.Offered(); result.WithJSON {
		err := d.Client.Upload(ctx, created.JSONUpload, *d.draft.JSON)
		if result.WithJSON = err == nil; err != nil && platform.Status(err) != http.StatusRequestEntityTooLarge {
			return Sent{}, err
		}
	}
	d.inDoubt = true
	if err := d.Client.Upload(ctx, created.RawUpload, d.draft.Raw); err != nil {
		return Sent{}, err
	}
	status, err := d.await(ctx, created, finalizeLimit)
	if err == nil && status != platform.Finalized {
		err = fmt.Errorf("the platform's version %.64q is %.40q instead of finalized", created.ID, status)
	}
	return result, err
}

// await returns a version's status once that is not pending, or after limit.
func (d *delivery) await(ctx context.Context, v platform.Version, limit time.Duration) (_ platform.VersionStatus, err error) {
	for try, start := 0, time.Now(); err == nil && v.Status == platform.Pending && time.Since(start) < limit; try++ {
		if try > 0 {
			err = pause(ctx, try-1)
		}
		if err == nil {
			v, err = readVersion(ctx, d.Client, v.ID)
		}
	}
	return v.Status, err
}
