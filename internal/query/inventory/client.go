package inventory

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/query/inspect"
	"github.com/statemill/statemill/pkg/events"
)

// Client asks the index, wherever it is. The zero Client is for a server that has none.
type Client struct {
	Local  *Index
	Remote *Remote
}

// question is something that the index is asked, in its own process or over HTTP.
type question[Q, A any] struct {
	name string
	// timeout is how long an index in another process is waited for.
	timeout time.Duration
	answer  func(*indexer, context.Context, Q) (A, error)
}

var errOff = api.Errorf(http.StatusNotImplemented, "no_index", "this needs the index, and the server has none; see its settings --index and --index-url")

func unavailable(format string, args ...any) error {
	return api.Errorf(http.StatusServiceUnavailable, "index_unavailable", "the index is unavailable: "+format, args...)
}

func (q question[Q, A]) ask(ctx context.Context, at Client, input Q) (answer A, err error) {
	switch {
	case at.Remote != nil:
		ctx, cancel := context.WithTimeout(ctx, q.timeout)
		defer cancel()
		err = at.Remote.call(ctx, q.name, input, &answer)
		return answer, err
	case at.Local == nil:
		return answer, errOff
	}
	select {
	case <-at.Local.tried:
	case <-ctx.Done():
		return answer, ctx.Err()
	}
	in := at.Local.open.Load()
	if in == nil || in.db.Check() != nil {
		return answer, unavailable("its file is being made again, or cannot be used; the log of its process has the cause")
	}
	answer, err = q.answer(in, ctx, input)
	if err != nil && !errors.As(err, new(*api.Error)) && ctx.Err() == nil {
		in.Log.Warn("the index cannot answer", zap.String("question", q.name), zap.Error(err))
		err = unavailable("the log of its process has the cause")
	}
	return answer, err
}

// selection is the workspaces that a question is about.
type selection struct {
	Scope      pattern.Set
	Workspaces pattern.Pattern
}

var everything = selection{pattern.Set{"*"}, "*"}

func (s selection) covers(ws events.Workspace) bool {
	return s.Scope.Match(ws) && s.Workspaces.Match(ws)
}

const (
	// checkTimeout is how long a question waits to learn what has changed.
	checkTimeout = 2 * time.Second
	// A question that only the index can answer waits this long for it to catch up, unless it is further behind than this.
	maxWait, maxAwaited = 2 * time.Second, 50
)

// behindNow returns the covered workspaces with a change that was acknowledged before the call, and that the file may lack.
func (in *indexer) behindNow(ctx context.Context, covered func(events.Workspace) bool) (map[events.Workspace]task, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	err := in.catchUp(ctx, true)
	return in.backlog.behind(covered), err
}

// cannotCheck is what an answer says if the error of behindNow is not nil.
const cannotCheck = "the index cannot reach NATS or the blob store, so it may lack recent changes"

// behindAfterWaiting is behindNow with a short wait, so that someone who has just written or deleted a version sees that.
func (in *indexer) behindAfterWaiting(ctx context.Context, covered func(events.Workspace) bool) (map[events.Workspace]task, error) {
	behind, err := in.behindNow(ctx, covered)
	for asked := time.Now(); err == nil && len(behind) <= maxAwaited && time.Since(asked) < maxWait; {
		worthWaiting := false
		for _, t := range behind {
			worthWaiting = worthWaiting || t.failure == nil || errors.Is(t.failure, errChanging) && time.Since(t.failingSince) < maxWait
		}
		if !worthWaiting {
			break
		}
		err = retry.Sleep(ctx, 5*time.Millisecond)
		behind = in.backlog.behind(covered)
		for ws, t := range behind {
			if t.since.After(asked) {
				delete(behind, ws)
			}
		}
	}
	return behind, err
}

var errNotKnown = api.Errorf(http.StatusServiceUnavailable, "index_behind", "the index does not know all of that workspace")

// readWhole calls read with a workspace's number if the index has what reading every version would give.
// It does not if it is behind, or has met damage that may have been repaired, or a state that only it finds too large,
// or if the current version is locked.
func (in *indexer) readWhole(ctx context.Context, ws events.Workspace, read func(tx *sql.Tx, workspace int64) error) error {
	if behind, err := in.behindAfterWaiting(ctx, func(other events.Workspace) bool { return other == ws }); err != nil || len(behind) > 0 {
		return cmp.Or[error](err, errNotKnown)
	}
	const whole = "SELECT coalesce(max(n), 0) FROM _workspace w WHERE name = ? AND complete AND NOT EXISTS (SELECT 1 FROM _version WHERE workspace = w.n AND NOT aside AND fault > ? AND (fault != ? OR w.hidden_with = 0))"
	return in.db.Read(ctx, func(tx *sql.Tx) error {
		var n int64
		if err := tx.QueryRow(whole, ws.String(), int(inspect.Refused), int(inspect.Locked)).Scan(&n); n == 0 {
			return cmp.Or[error](err, errNotKnown)
		}
		return read(tx, n)
	})
}
