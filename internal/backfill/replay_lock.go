package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/statemill/statemill/internal/platform"
)

// lockReason marks a replay's lock. The platform's locks have no ID, so after a crash this is the
// only proof of whose a lock is.
func (r Replay) lockReason() string { return "statemill is replaying " + r.Workspace.String() }

func (r Replay) lockedOut(lock platform.Lock) error {
	return fmt.Errorf("%s on %s is locked by %.100q, for the reason %.200q. Run the replay again once it is unlocked",
		r.To, r.Client.Host(), cmp.Or(lock.HolderName, lock.HolderID), lock.Reason)
}

// replayLock is what a replay knows of the target's lock.
type replayLock struct {
	Replay
	target platform.Workspace
	// held is set once the lock is known to be ours, and possible as soon as it may be.
	held, possible bool
}

// acquire takes the lock, or takes over one that an earlier attempt left.
func (l *replayLock) acquire(ctx context.Context) (inherited bool, err error) {
	if l.held {
		return false, nil
	}
	seen, err := l.Client.Lock(ctx, l.target.ID, l.lockReason())
	if inherited = platform.Status(err) == http.StatusConflict; inherited {
		seen, err = l.Client.Workspace(ctx, l.To.Org, l.To.Name)
		if err == nil && seen.Lock.Reason != l.lockReason() {
			err = l.lockedOut(seen.Lock)
		}
	} else if !platform.Refused(err) {
		l.possible = true
	}
	if err != nil {
		return false, err
	}
	l.target.HasState, l.held, l.possible = seen.HasState, true, true
	return inherited, nil
}

// release unlocks the target if the lock is ours. After any doubt it looks first: to the platform,
// a person who shares our token is the same holder.
func (l *replayLock) release(ctx context.Context) error {
	if !l.possible {
		return nil
	}
	_, err := retry(ctx, func() (none struct{}, _ error) {
		if !l.held {
			switch seen, err := l.Client.Workspace(ctx, l.To.Org, l.To.Name); {
			case err != nil:
				return none, err
			case seen.Lock.Held && seen.Lock.Reason == "":
				return none, errors.New("its lock shows no reason, so it may be someone else's")
			case seen.Lock.Reason != l.lockReason():
				return none, nil
			}
		}
		l.held = false
		return none, l.Client.Unlock(ctx, l.target.ID)
	})
	if err != nil {
		return fmt.Errorf("%s may be left locked: %w. Run the replay again, or unlock it on the platform", l.To, err)
	}
	return nil
}
