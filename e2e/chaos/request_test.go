//go:build e2e

package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/statemill/statemill/e2e/chaos"
)

// request is an HTTP request, and what it means to the model. One with no Kind is not recorded.
type request struct {
	method, path string
	body         []byte
	means        chaos.Request
}

func workspacePath(ws *chaos.Workspace) string { return "/v1/workspaces/" + ws.Name }

func statePath(ws *chaos.Workspace) string { return workspacePath(ws) + "/state" }

func lockBody(id string) []byte { return fmt.Appendf(nil, `{"ID":%q}`, id) }

func readHead(ws *chaos.Workspace) request {
	return request{http.MethodGet, statePath(ws), nil, chaos.Request{Kind: chaos.ReadHead}}
}

// readLock unlocks with an ID that nobody has. That changes nothing, and the answer names the holder.
func readLock(ws *chaos.Workspace) request {
	return request{"UNLOCK", statePath(ws), lockBody("never-held"), chaos.Request{Kind: chaos.ReadLock}}
}

func lock(ws *chaos.Workspace, id string) request {
	return request{"LOCK", statePath(ws), lockBody(id), chaos.Request{Kind: chaos.Lock, LockID: id}}
}

func unlock(ws *chaos.Workspace, id string) request {
	return request{"UNLOCK", statePath(ws), lockBody(id), chaos.Request{Kind: chaos.Unlock, LockID: id}}
}

func writeHead(ws *chaos.Workspace, lockID string, s chaos.State) request {
	return request{http.MethodPost, statePath(ws) + "?ID=" + lockID, []byte(s.Raw), chaos.Request{Kind: chaos.WriteHead, LockID: lockID, State: s}}
}

// holder returns the lock that a refusal names.
func (a answer) holder() string {
	var body struct{ ID string }
	if a.status != http.StatusLocked && a.status != http.StatusConflict || json.Unmarshal(a.body, &body) != nil {
		return ""
	}
	return body.ID
}

// head returns the state in the answer to readHead. Bytes that are no state get serial 0, which no write has.
func (a answer) head() chaos.State {
	if a.status != http.StatusOK {
		return chaos.State{}
	}
	var fields struct{ Serial uint64 }
	_ = json.Unmarshal(a.body, &fields)
	return chaos.State{Serial: fields.Serial, Raw: string(a.body)}
}

// interpret completes a request with its answer. It returns false if the two say nothing about the workspace.
func interpret(r chaos.Request, a answer) (chaos.Request, bool) {
	r.Span, r.Outcome, r.Holder = a.Span, chaos.Done, a.holder()
	switch ok, absent := a.status == http.StatusOK, a.status == http.StatusNotFound; {
	case r.Kind == "", a.unsent:
		return r, false
	case r.Kind == chaos.ReadHead:
		r.State = a.head()
		return r, ok || absent
	case r.Kind == chaos.ReadLock:
		return r, ok || r.Holder != ""
	case ok:
	case r.Holder != "":
		r.Outcome = chaos.Refused
	case r.Kind == chaos.DeleteAll && absent:
		r.Kind = chaos.ReadHead
	case r.Kind == chaos.DeleteAll && (a.status == http.StatusLocked || a.status == http.StatusConflict):
		return r, false // It met a lock, another deletion or a new version, and left the head alone.
	default:
		r.Outcome = chaos.Unknown
	}
	return r, true
}

// attempt sends a request once, and records it.
func (l *load) attempt(ctx context.Context, c *client, ws *chaos.Workspace, r request) answer {
	a := c.try(ctx, r.method, r.path, r.body)
	if made, informative := interpret(r.means, a); informative {
		l.record(func() { ws.Requests = append(ws.Requests, made) })
	}
	return a
}

// call retries until it gets a definite answer, or ctx ends. Like Terraform, it repeats a request after
// a 503 or a broken connection. It then turns to the next replica.
func (l *load) call(ctx context.Context, c *client, ws *chaos.Workspace, r request) answer {
	for {
		a := l.attempt(ctx, c, ws, r)
		if a.definite() || !wait(ctx, retryPause) {
			return a
		}
		c.current++
	}
}

// callUntilFree is call, and also waits for as long as a lock is in the way.
func (l *load) callUntilFree(ctx context.Context, c *client, ws *chaos.Workspace, r request) answer {
	for pause := retryPause / 10; ; pause = min(2*pause, 5*retryPause) {
		if a := l.call(ctx, c, ws, r); a.status != http.StatusLocked || !wait(ctx, pause) {
			return a
		}
	}
}
