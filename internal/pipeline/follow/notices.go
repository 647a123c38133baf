package follow

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/loop"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/register"
	"github.com/statemill/statemill/internal/terraform/platform"
	"github.com/statemill/statemill/pkg/events"
)

const (
	noticePollInterval = 500 * time.Millisecond
	// maxNoticeAge is how long a notice is retried. The workspace's next notice picks up whatever it missed.
	maxNoticeAge = time.Hour
)

// notice records that a workspace should be polled. Any replica may get a notification, so notices are
// stored, for the one that has the lease.
type notice struct {
	Arrived time.Time `json:"arrived"`
	Due     time.Time `json:"due,omitzero"`
}

type noticeSet map[events.Workspace]notice

func (f *Follower) notices() register.Register[noticeSet] {
	return register.New[noticeSet](f.Registers, "notices")
}

// Notify records that a workspace may have new versions.
func (f *Follower) Notify(ctx context.Context, ws events.Workspace) error {
	return f.notices().Update(ctx, func(all *noticeSet) {
		if *all == nil {
			*all = noticeSet{}
		}
		(*all)[ws] = notice{Arrived: time.Now().UTC()}
	})
}

func (f *Follower) watchNotices(ctx context.Context, since time.Time) error {
	return loop.Loop{Pause: noticePollInterval}.Run(ctx, func(ctx context.Context) error {
		all, _, err := f.notices().Get(ctx)
		f.logError(ctx, "the notifications", err)
		maps.DeleteFunc(all, func(_ events.Workspace, n notice) bool { return time.Now().Before(n.Due) })
		_ = parallel.ForEach(ctx, followWorkers, slices.Collect(maps.Keys(all)), func(ctx context.Context, ws events.Workspace) error {
			f.logError(ctx, ws.String(), f.handleNotice(ctx, ws, all[ws], since))
			return nil
		})
		return nil
	})
}

// handleNotice polls a workspace. If that leaves something to do, such as a version that is still
// pending, the notice comes due again after a pause that grows with its age.
func (f *Follower) handleNotice(ctx context.Context, ws events.Workspace, n notice, since time.Time) error {
	matches, err := f.platformSource(pattern.Pattern(ws.String())).Matches(ctx)
	done := platform.Status(err) == http.StatusNotFound
	if err == nil {
		done, err = f.catchUp(ctx, f.newReport(""), matches[0], since, false)
	}
	f.logError(ctx, ws.String(), err)
	return f.notices().Update(ctx, func(all *noticeSet) {
		switch age := time.Since(n.Arrived); {
		case !(*all)[ws].Arrived.Equal(n.Arrived): // Another has come meanwhile.
		case done || age > maxNoticeAge:
			delete(*all, ws)
		default:
			(*all)[ws] = notice{Arrived: n.Arrived, Due: time.Now().UTC().Add(age / 2)}
		}
	})
}
