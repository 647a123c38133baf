package client

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

const (
	// maxDowntime is time enough for a server to restart.
	maxDowntime  = 2 * time.Minute
	noteInterval = 30 * time.Second
	// pollsBeforeIdleCheck take about five seconds.
	pollsBeforeIdleCheck = 8
)

var longJobRetry = retry.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second}

// FatalError is an error that every later call would meet too.
type FatalError struct{ error }

func (e FatalError) Unwrap() error { return e.error }

// ErrNotQueued means that waiting for a version's render is of no use.
var ErrNotQueued = errors.New("it is not rendered, and the server has no render left to do; see `statemill failed`")

// Retrying is a client for long jobs. It waits for a server that is busy or restarting, except in
// the calls that return a stream. Its own methods take the place of some of those.
type Retrying struct {
	*Client
	maxStateSize int64
}

// waiter tells the user, now and then, that a call is waiting.
type waiter struct {
	notef func(format string, args ...any)
	notes rate.Sometimes
}

// Retrying returns a client that tells notef when it waits. It first calls the server once, so that
// a wrong address or token fails at once.
func (c *Client) Retrying(ctx context.Context, notef func(format string, args ...any)) (*Retrying, error) {
	status, err := c.Status(ctx)
	waiting := *c
	waiting.waiter = &waiter{notef: notef, notes: rate.Sometimes{Interval: noteInterval}}
	return &Retrying{&waiting, status.MaxStateSize}, err
}

// MaxStateSize is the size of the largest state that the server accepts.
func (r *Retrying) MaxStateSize() int64 { return r.maxStateSize }

// withRetries repeats a call for as long as the server says that it is busy, and for maxDowntime if it does not answer.
// With no waiter, it calls once.
func withRetries[T any](ctx context.Context, w *waiter, call func() (T, error)) (T, error) {
	if w == nil {
		return call()
	}
	lastAnswer, fatal := time.Now(), false
	retryable := func(err error) bool {
		switch reply, answered := errors.AsType[*api.Error](err); {
		case ctx.Err() != nil:
			return false
		case !answered, reply.Code == "" && reply.Status >= http.StatusInternalServerError: // A proxy's reply has no code.
			fatal = time.Since(lastAnswer) > maxDowntime
		case reply.Status == http.StatusServiceUnavailable:
			lastAnswer = time.Now()
		case reply.Status == http.StatusUnauthorized:
			fatal = true
		default:
			return false
		}
		if !fatal {
			w.notes.Do(func() { w.notef("waiting for the server: %v", err) })
		}
		return !fatal
	}
	result, err := retry.Do(ctx, longJobRetry, retryable, call)
	if fatal {
		err = FatalError{err}
	}
	return result, err
}

// AddHistory is Client.AddHistory, as a source.Store has it.
func (r *Retrying) AddHistory(ctx context.Context, p api.PastVersion, state *spool.Spool) (api.Outcome, error) {
	written, err := r.Client.AddHistory(ctx, p, func() (io.Reader, error) { return state.Open() })
	return written.Outcome, err
}

// Raw downloads a version's raw state.
func (r *Retrying) Raw(ctx context.Context, ws events.Workspace, id string) (*spool.Spool, error) {
	return r.download(ctx, func() (io.ReadCloser, error) { return r.Client.Raw(ctx, ws, id) })
}

// JSON downloads a version's JSON state, with its secrets.
func (r *Retrying) JSON(ctx context.Context, ws events.Workspace, id string) (*spool.Spool, error) {
	return r.download(ctx, func() (io.ReadCloser, error) { return r.Client.JSON(ctx, ws, id, false, jsonstate.Partial) })
}

func (r *Retrying) download(ctx context.Context, open func() (io.ReadCloser, error)) (*spool.Spool, error) {
	return withRetries(ctx, r.waiter, func() (*spool.Spool, error) {
		body, err := open()
		if err != nil {
			return nil, err
		}
		defer body.Close()
		return spool.Fill(body)
	})
}

// AwaitRender returns once a version has been rendered, or with ErrNotQueued.
func (r *Retrying) AwaitRender(ctx context.Context, ws events.Workspace, id string) (api.Render, error) {
	var v api.Version
	polls, idle := 0, false
	_, err := retry.Poll(ctx, longJobRetry, func() (_ bool, err error) {
		v, err = r.Version(ctx, ws, id)
		polls++
		switch {
		case err != nil && api.StatusOf(err) != http.StatusNotFound: // After an interrupted write, the renderer stores the record.
			return false, err
		case !v.Render.Pending():
			return true, nil
		case idle:
			return false, ErrNotQueued
		case polls <= pollsBeforeIdleCheck:
			return false, nil
		}
		status, err := r.Status(ctx)
		idle = !slices.ContainsFunc(status.Queues, func(b api.Backlog) bool {
			return b.Jobs > 0 && slices.Contains([]string{"live", "recent", "bulk"}, b.Queue)
		})
		return false, err
	})
	return v.Render, err
}

// idleFetchLimit is how long a schema may stay queued, with no download begun, before waiting for it is given up.
const idleFetchLimit = 10 * time.Minute

// AwaitSchemas is AwaitRender, and then waits for as long as a fetch that is under way may raise the version to a fidelity.
func (r *Retrying) AwaitSchemas(ctx context.Context, ws events.Workspace, id string, wanted jsonstate.Fidelity) error {
	progressed, unlisted := time.Now(), 0
	_, err := retry.Poll(ctx, longJobRetry, func() (bool, error) {
		render, err := r.AwaitRender(ctx, ws, id)
		if err != nil || render.Fidelity.AtLeast(wanted) || len(render.Missing) == 0 {
			return true, err
		}
		missing, err := r.MissingSchemas(ctx)
		underWay, listed := false, false
		for _, m := range missing {
			if m.Fetch == api.FetchRunning {
				progressed = time.Now()
			}
			if slices.ContainsFunc(render.Missing, func(own jsonstate.Missing) bool {
				return own.Provider == m.Provider && own.Version == m.Version && !own.Fidelity.AtLeast(wanted)
			}) {
				underWay, listed = underWay || m.Fetch.UnderWay(), true
			}
		}
		// A render removes its wants just before it stores its result.
		if !listed {
			unlisted++
			return unlisted > pollsBeforeIdleCheck, err
		}
		if underWay {
			r.waiter.notes.Do(func() { r.waiter.notef("waiting for a schema to be fetched") })
		}
		return !underWay || time.Since(progressed) > idleFetchLimit, err
	})
	return err
}
