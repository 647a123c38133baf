//go:build e2e

package chaos_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/statemill/statemill/e2e/chaos"
)

// read asks one replica for a workspace's head and lock until ctx ends. It stays with that replica, so
// that one on a cut-off node is asked throughout. It also goes on after a wrong answer, and returns the first.
func (l *load) read(ctx context.Context, replica int, ws *chaos.Workspace, interval time.Duration) (err error) {
	for c := l.client(replica); wait(ctx, around(interval)); {
		if a := l.attempt(ctx, c, ws, readHead(ws)); a.definite() && !a.is(http.StatusOK, http.StatusNotFound) {
			err = cmp.Or(err, a.unexpected(ws, "a read of the head"))
		}
		if a := l.attempt(ctx, c, ws, readLock(ws)); a.definite() && !a.is(http.StatusOK, http.StatusConflict) {
			err = cmp.Or(err, a.unexpected(ws, "a read of the lock"))
		}
	}
	return err
}

// readFinal reads what a workspace has once its writers have ended.
func (l *load) readFinal(ctx context.Context, ws *chaos.Workspace) error {
	c := l.client(0)
	if a := l.call(ctx, c, ws, readHead(ws)); !a.is(http.StatusOK, http.StatusNotFound) {
		return a.unexpected(ws, "the last read of the head")
	}
	a := l.call(ctx, c, ws, readLock(ws))
	if !a.is(http.StatusOK, http.StatusConflict) {
		return a.unexpected(ws, "the last read of the lock")
	}
	ws.Holder, ws.Past = a.holder(), map[string]string{}
	for _, w := range ws.PastWrites {
		switch a := l.call(ctx, c, ws, request{method: http.MethodGet, path: fmt.Sprintf("%s/versions/%s/raw", workspacePath(ws), w.ID)}); a.status {
		case http.StatusOK:
			ws.Past[w.ID] = string(a.body)
		case http.StatusNotFound:
		default:
			return a.unexpected(ws, "a read of "+w.ID)
		}
	}
	return nil
}
