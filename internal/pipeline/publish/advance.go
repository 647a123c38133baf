package publish

import (
	"context"
	"errors"
	"reflect"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/queue/worker"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

// cleanupTime is how long unlocking, and recording the result, may go on after a shutdown's drain has ended.
const cleanupTime = 3 * time.Second

var (
	// recheckDelay is how soon to look again at a workspace that another worker or stage is dealing with.
	recheckDelay = time.Second
	// heldRetry spaces the tries at a workspace that is waiting.
	heldRetry = retry.Policy{First: 200 * time.Millisecond, Max: 30 * time.Second}
)

// advance moves a workspace on by at most one version. It returns nil if there may be more to do,
// errIdle if there is not, and otherwise what the worker should do with the wake-up.
func (p *Publisher) advance(ctx context.Context, ws events.Workspace) error {
	stored, rev, err := p.Ledger.Registers.Cursor(ws).Get(ctx)
	if err != nil {
		return err
	}
	if left := time.Until(stored.LeaseEnd); stored.Owner != "" && left > 0 {
		// This wake-up replaced the owner's, so it has to stay in case the owner dies.
		return worker.Wait(min(left, recheckDelay))
	}
	if announced, err := p.announceStop(ctx, ws, stored, rev); announced || err != nil {
		return err
	}
	cursor := stored
	next, err := p.skipReceipted(ctx, ws, &cursor)
	var up *upload
	var blocked error
	switch {
	case catalog.IsDamage(err):
		blocked = stopf(ReasonDamaged, "%s", catalog.DescribeDamage(err))
	case err != nil:
		return err
	case next != nil && !cursor.Stopped():
		up, blocked = p.prepareUpload(ctx, *next)
	}
	if up != nil || cursor.MayHoldLock() {
		return p.deliverUnderLease(ctx, ws, cursor, rev, up)
	}

	switch {
	case errors.Is(blocked, errUnrendered):
		cursor.Hold = nil
	case blocked != nil:
		cursor.Hold = holdFor(blocked, cursor.Hold)
	}
	// A stale read could show a stop that has been lifted, so a stopped cursor is written back, which fails if it was stale.
	if cursor.Stopped() || !reflect.DeepEqual(cursor, stored) {
		if _, err := p.Ledger.Registers.Cursor(ws).Set(ctx, cursor, rev); err != nil {
			return err
		}
		p.logHold(ws, stored.Hold, cursor.Hold)
	}
	if cursor.Stopped() && !stored.Stopped() {
		return nil // The next call announces the stop.
	}
	return nextAttempt(cursor, blocked)
}

// nextAttempt says when to come back to a workspace that has nothing to send.
func nextAttempt(cursor record.Cursor, blocked error) error {
	switch {
	case blocked == nil || cursor.Stopped():
		return errIdle
	case cursor.Hold == nil || cursor.Hold.Reason == ReasonSchema:
		return worker.Wait(recheckDelay) // A render also wakes the workspace.
	}
	return worker.Wait(heldRetry.Pause(cursor.Hold.Since))
}

// holdFor keeps the time of an earlier hold, so that the backoff grows while reasons alternate.
func holdFor(err error, earlier *record.Hold) *record.Hold {
	o := asHoldError(err)
	hold := &record.Hold{Reason: o.code, Message: o.text, Stopped: o.stops, Since: time.Now().UTC()}
	if earlier != nil && (earlier.Reason == o.code || earlier.Reason != ReasonSchema && !o.stops) {
		hold.Since = earlier.Since
	}
	return hold
}

// logHold logs a hold when it changes. A lock left on the platform blocks other people, so that is
// logged every time.
func (p *Publisher) logHold(ws events.Workspace, earlier, hold *record.Hold) {
	if hold == nil {
		return
	}
	p.metrics.holds.WithLabelValues(hold.Reason).Inc()
	log := p.Log.With(zap.Stringer("workspace", ws), zap.String("reason", hold.Reason), zap.String("detail", hold.Message))
	switch {
	case hold.Reason == ReasonLockLeft:
		log.Error("the platform's workspace is left locked")
	case earlier != nil && earlier.Message == hold.Message:
	case hold.Stopped:
		log.Error("stopped publishing a workspace")
	default:
		log.Warn("publishing is waiting")
	}
}
