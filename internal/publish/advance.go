package publish

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/telemetry"
	"github.com/statemill/statemill/internal/worker"
	"github.com/statemill/statemill/pkg/events"
)

const (
	// recheck is how soon to look again at a workspace that is in someone else's hands.
	recheck = time.Second
	// A held workspace is tried again after a pause between these two.
	minRetry = 200 * time.Millisecond
	maxRetry = 30 * time.Second
	// cleanupTime is how long unlocking, and recording the result, may outlast a shutdown's drain.
	cleanupTime = 3 * time.Second
)

// advance moves a workspace on by at most one version. It returns nil if there may be more to do,
// errIdle if there is not, and otherwise what the worker should do with the wake-up.
func (p *Publisher) advance(ctx context.Context, ws events.Workspace) error {
	stored, rev, err := p.ledger.Cursor(ws).Get(ctx)
	if err != nil {
		return err
	}
	if left := time.Until(stored.LeaseEnd); stored.Owner != "" && left > 0 {
		// This wake-up replaced the owner's, so it has to stay in case the owner dies.
		return worker.Wait(min(left, recheck))
	}
	cursor := stored
	next, err := p.catchUp(ctx, ws, &cursor)
	if err != nil {
		return err
	}
	var load *parcel
	var blocked error
	if next != nil && !stopped(cursor) {
		load, blocked = p.pack(ctx, *next)
	}
	if load != nil || inDoubt(cursor) {
		return p.visit(ctx, ws, cursor, rev, load)
	}

	switch {
	case errors.Is(blocked, errUnrendered):
		cursor.Hold = nil
	case blocked != nil:
		cursor.Hold = holdFor(blocked, cursor.Hold)
	}
	// A stale read could show a stop that has been lifted. Only a write can tell.
	if stopped(cursor) || !reflect.DeepEqual(cursor, stored) {
		if _, err := p.ledger.Cursor(ws).Set(ctx, cursor, rev); err != nil {
			return err
		}
		p.report(ws, stored.Hold, cursor.Hold)
	}
	return rest(cursor, blocked)
}

// rest says when to come back to a workspace that has nothing to send.
func rest(cursor ledger.Cursor, blocked error) error {
	switch {
	case blocked == nil || stopped(cursor):
		return errIdle
	case cursor.Hold == nil || cursor.Hold.Reason == ReasonSchema:
		return worker.Wait(recheck) // A render also wakes the workspace.
	}
	return worker.Wait(backoff(cursor.Hold.Since, minRetry, maxRetry))
}

// visit goes to the platform under a lease: to deliver a parcel, or with none, to release a lock
// that an earlier worker may have left.
func (p *Publisher) visit(ctx context.Context, ws events.Workspace, cursor ledger.Cursor, rev ledger.Revision, load *parcel) error {
	start := time.Now()
	cleanup, cancel := outlast(ctx, cleanupTime)
	defer cancel()
	lease, err := claim(cleanup, p.ledger.Cursor(ws), cursor, rev, p.pool.Lease())
	if err != nil {
		return err
	}
	defer lease.stop()

	lock := &lock{Publisher: p, lease: lease, ws: ws, state: lockAbsent}
	if inDoubt(cursor) {
		lock.state = lockUnknown
	}
	var receipt catalog.Receipt
	var failure error
	if load != nil {
		d := &delivery{Publisher: p, lease: lease, lock: lock, parcel: load, last: cursor.Last}
		receipt, failure = d.run(ctx)
	}
	failure = lock.releaseAfter(failure)
	// The receipt follows the unlock, so a cursor rebuilt from receipts never passes a lock of ours.
	if load != nil {
		if failure == nil {
			failure = p.record(cleanup, load.Version, receipt)
		}
		p.tracer.Record(telemetry.Publish, load.Version, start, failure)
	}

	var hold *ledger.Hold
	if failure != nil {
		hold = holdFor(failure, cursor.Hold)
	}
	err = lease.end(cleanup, lock.state != lockAbsent, func(c *ledger.Cursor) {
		switch {
		case c.Number != cursor.Number || !reflect.DeepEqual(c.Last, cursor.Last):
			// An adoption overtook this visit.
		case stopped(*c):
			// Only an operator lifts a stop.
		case hold != nil:
			c.Hold = hold
		case load != nil:
			pass(c, load.Entry, receipt)
		}
	})
	if errors.Is(err, errLeaseLost) {
		p.log.Warn("another worker took over a publish", zap.Stringer("workspace", ws))
		return p.ledger.Wake(cleanup, ws) // The other worker may have used up the wake-up.
	}
	if err != nil || hold == nil {
		return err
	}
	p.report(ws, cursor.Hold, hold)
	if hold.Stopped {
		return nil // The next look notices a skip that came in meanwhile.
	}
	return worker.Wait(backoff(hold.Since, minRetry, maxRetry))
}

// outlast returns a context that ends a grace period after ctx does.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

func (p *Publisher) record(ctx context.Context, v catalog.Version, receipt catalog.Receipt) error {
	if err := p.catalog.PutReceipt(ctx, v, receipt); err != nil {
		return err
	}
	p.metrics.published.WithLabelValues(strconv.FormatBool(receipt.WithJSON)).Inc()
	p.metrics.lag.Observe(time.Since(v.Time).Seconds())
	p.log.Info("published", zap.Stringer("workspace", v.Workspace), zap.String("version", v.ID), zap.Uint64("serial", v.Serial),
		zap.String("platform_id", receipt.PlatformID), zap.Bool("json", receipt.WithJSON))
	return nil
}

// holdFor keeps the time of an earlier hold, so that the backoff grows while reasons alternate.
func holdFor(err error, earlier *ledger.Hold) *ledger.Hold {
	o := obstacleOf(err)
	hold := &ledger.Hold{Reason: o.code, Message: o.text, Stopped: o.stops, Since: time.Now().UTC()}
	if earlier != nil && (earlier.Reason == o.code || earlier.Reason != ReasonSchema && !o.stops) {
		hold.Since = earlier.Since
	}
	return hold
}

// report logs a hold when it changes. A lock left on the platform blocks other people, so that is
// logged every time.
func (p *Publisher) report(ws events.Workspace, earlier, hold *ledger.Hold) {
	if hold == nil {
		return
	}
	p.metrics.holds.WithLabelValues(hold.Reason).Inc()
	log := p.log.With(zap.Stringer("workspace", ws), zap.String("reason", hold.Reason), zap.String("detail", hold.Message))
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
