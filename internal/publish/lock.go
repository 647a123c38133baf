package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/platform"
	"github.com/statemill/statemill/pkg/events"
)

// marker starts the reason of every lock that statemill takes, and a version's ID ends it. The
// platform's locks have no ID, so this is the only proof that survives a crash. The version's ID is
// random and in the blob store, so another installation's lock does not pass for ours.
const marker = "statemill is publishing "

type lockState int

const (
	// lockAbsent: the platform has no lock of ours.
	lockAbsent lockState = iota
	// lockUnknown: a request to lock or unlock has an unknown outcome.
	lockUnknown
	// lockHeld: the lock was ours when last seen.
	lockHeld
)

// lock is what one visit knows about the platform's lock on a workspace.
type lock struct {
	*Publisher
	lease *lease
	ws    events.Workspace
	state lockState
	// workspace is the platform's latest description.
	workspace platform.Workspace
	// unmarked is set while we hold a lock on a platform that does not show reasons. The grant is
	// then the only proof, and it lapses with an unlock whose outcome is unknown.
	unmarked bool
	// jammed is set if the lock was taken over with a version pending that did not finalize in time.
	jammed bool
}

// acquire takes the lock for a version, or takes over one that an earlier worker left.
func (l *lock) acquire(ctx context.Context, versionID string) (err error) {
	for range tries {
		var again bool
		if again, err = l.request(ctx, versionID); !again {
			return err
		}
	}
	return cmp.Or(err, errors.New("the platform's lock keeps changing hands"))
}

// request asks for the lock once, and says whether asking again may succeed.
func (l *lock) request(ctx context.Context, versionID string) (again bool, err error) {
	known, cached := l.ids.Load(l.ws)
	id, _ := known.(string)
	if !cached {
		if err := l.look(ctx); err != nil {
			return false, err
		}
		id = l.workspace.ID
	}
	if err := l.lease.check(); err != nil {
		return false, err
	}
	granted, err := l.client.Lock(ctx, id, marker+versionID)
	switch {
	case err == nil:
		granted.Org = cmp.Or(granted.Org, l.ws.Org)
		granted.Name = cmp.Or(granted.Name, l.ws.Name)
		l.workspace, l.state, l.unmarked = granted, lockHeld, granted.Lock.Reason == ""
		if granted.Is(l.ws.Org, l.ws.Name) {
			return false, nil
		}
		l.ids.Delete(l.ws) // It was renamed, and the name may now be another workspace's.
		err = l.unlock(ctx)
		return err == nil, err
	case platform.Status(err) == http.StatusNotFound && cached:
		l.ids.Delete(l.ws) // It may have been deleted and made again.
		return true, err
	case platform.Status(err) == http.StatusConflict:
		return l.contend(ctx)
	case !platform.Refused(err):
		l.state = lockUnknown
	}
	return false, err
}

// contend deals with a lock that is already held.
func (l *lock) contend(ctx context.Context) (again bool, err error) {
	if err := l.look(ctx); err != nil || !l.workspace.Lock.Held {
		return err == nil, err
	}
	if l.state != lockHeld {
		return false, l.heldByAnother()
	}
	// An unlock is how to learn whether the earlier worker left a version pending. One that has its
	// state will finalize, and creating another meanwhile could duplicate it.
	for start := time.Now(); ; {
		err := l.unlock(ctx)
		switch {
		case !platform.About(err, platform.TopicPending):
			return err == nil, err
		case time.Since(start) >= l.config.Settle:
			l.jammed = true
			return false, nil // Carry on under this lock. A new version discards the pending one.
		}
		if err := pause(ctx, backoff(start, minPoll, maxPoll)); err != nil {
			return false, err
		}
	}
}

func (l *lock) heldByAnother() error {
	held := l.workspace.Lock
	text := "the platform's workspace is locked"
	if holder := cmp.Or(held.HolderName, held.HolderID); holder != "" {
		text += fmt.Sprintf(" by %.100q", holder)
	}
	if l.state == lockUnknown {
		return hold(ReasonLockLeft, "%s. The lock may be from an interrupted publish, but it shows no reason, so statemill leaves it. "+
			"If nobody is using it, unlock it on the platform (force-unlock if a version is pending)", text)
	}
	if held.Reason != "" {
		text += fmt.Sprintf(" for %.200q", held.Reason)
	}
	return hold(ReasonLocked, "%s. Publishing goes on when it is unlocked", text)
}

// look reads the workspace, and works out whose the lock is.
func (l *lock) look(ctx context.Context) error {
	seen, err := l.client.Workspace(ctx, l.ws.Org, l.ws.Name)
	if platform.Status(err) == http.StatusNotFound {
		l.ids.Delete(l.ws)
		l.state = lockAbsent
		return stop(ReasonNoWorkspace, "%s has no workspace %s that TFE_TOKEN can see, and statemill never creates one. Create it or grant access, then run `statemill retry %[2]s`",
			l.client.Host(), l.ws)
	}
	if err != nil {
		return err
	}
	l.ids.Store(l.ws, seen.ID)
	ours, err := l.marked(ctx, seen.Lock)
	if err != nil {
		return err
	}
	// A run's lock is never ours, with a reason or without.
	anonymous := seen.Lock.Held && seen.Lock.Reason == "" && !strings.HasPrefix(seen.Lock.HolderID, "run-")
	switch {
	case ours, anonymous && l.state == lockHeld && l.unmarked && seen.Lock.HolderID == cmp.Or(l.workspace.Lock.HolderID, seen.Lock.HolderID):
		l.state = lockHeld
	case anonymous && l.state == lockUnknown:
	default:
		l.state = lockAbsent
	}
	l.workspace = seen
	return nil
}

func (l *lock) marked(ctx context.Context, held platform.Lock) (bool, error) {
	id, found := strings.CutPrefix(held.Reason, marker)
	if !held.Held || !found {
		return false, nil
	}
	v, err := l.catalog.Version(ctx, l.ws, id)
	if v == nil && err == nil {
		v, err = l.catalog.Buried(ctx, l.ws, id)
	}
	return v != nil, err
}

// confirm checks that nobody has forced the lock away.
func (l *lock) confirm(ctx context.Context) error {
	if err := l.look(ctx); err != nil || l.state == lockHeld {
		return err
	}
	return hold(ReasonError, "someone released statemill's lock on the platform during a publish")
}

// unlock sends one unlock, which must be known to be of our own lock.
func (l *lock) unlock(ctx context.Context) error {
	if err := l.lease.check(); err != nil {
		return err
	}
	err := l.client.Unlock(ctx, l.workspace.ID)
	if err == nil {
		l.state = lockAbsent
	} else if !platform.Refused(err) {
		l.state = lockUnknown
	}
	return err
}

// release unlocks the workspace if the lock is ours. Unless all has gone well so far, it looks
// first: to the platform, a person who shares our token is the same holder.
func (l *lock) release(ctx context.Context, smooth bool) (err error) {
	for try := 0; try < tries && l.state != lockAbsent; try++ {
		if err = pause(ctx, time.Duration(try)*minPoll); err != nil {
			return err
		}
		if try > 0 || !smooth || l.state != lockHeld {
			if err = l.look(ctx); err != nil || l.state == lockAbsent {
				continue
			}
			if l.state == lockUnknown {
				return l.heldByAnother()
			}
		}
		if err = l.unlock(ctx); err != nil {
			err = hold(ReasonLockLeft, "statemill's lock is still on the platform's workspace, and blocks its runs: %v. statemill keeps trying; a force-unlock there is safe", err)
		}
	}
	if l.state == lockAbsent {
		return nil
	}
	return err
}

// releaseAfter releases the lock at the end of a visit, and returns what the visit as a whole ran
// into. A lock that is left outranks a stop, so that the workspace is visited again.
func (l *lock) releaseAfter(failure error) error {
	err := l.release(l.lease.ctx, failure == nil)
	switch {
	case err == nil:
		return failure
	case failure == nil || obstacleOf(failure).code == ReasonLockLeft:
		return err
	case obstacleOf(err).code == ReasonLockLeft:
		return hold(ReasonLockLeft, "%v. Before that: %v", err, failure)
	case l.state == lockHeld:
		return hold(ReasonLockLeft, "statemill's lock is still on the platform's workspace: %v. Before that: %v", err, failure)
	}
	return hold(ReasonError, "%v", failure)
}
