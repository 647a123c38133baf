//go:build e2e

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/chaos"
)

// cutoff divides the history versions. Half are from before it.
var cutoff = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// churn deletes, writes history and applies to the scratch workspaces, until stop is closed. Each client
// then finishes what it began, so that it leaves no lock.
func (l *load) churn(ctx context.Context, stop <-chan struct{}) error {
	group, ctx := errgroup.WithContext(ctx)
	every := func(interval time.Duration, step func(n int) error) {
		group.Go(func() error {
			for n := 0; ; n++ {
				select {
				case <-stop:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				case <-time.After(around(interval)):
				}
				if err := step(n); err != nil {
					return err
				}
			}
		})
	}
	for _, ws := range l.scratch {
		for replica := range l.replicas {
			every(time.Second, func(int) error {
				_, err := l.apply(ctx, l.client(replica), ws, around(time.Second/2))
				return err
			})
			every(6*time.Second, func(int) error { return l.delete(ctx, l.client(replica), ws, time.Time{}) })
		}
	}
	// A pair of history writes and a deletion of old versions start together, in one workspace after another.
	every(time.Second, func(n int) error {
		i := n % len(l.history.Workspaces)
		ws, id, written := l.history.Workspaces[i], fmt.Sprint("past-", n), cutoff.AddDate(2*rand.IntN(2)-1, 0, 0)
		var race errgroup.Group
		for replica := range l.replicas {
			race.Go(func() error { return l.writePast(ctx, l.client(replica), ws, id, written) })
		}
		before := cutoff
		if i%2 == 1 {
			before = time.Now().Truncate(time.Second)
		}
		race.Go(func() error { return l.delete(ctx, l.client(n), ws, before) })
		return race.Wait()
	})
	return group.Wait()
}

// writePast sends bytes of its own under an ID that another client also uses.
func (l *load) writePast(ctx context.Context, c *client, ws *chaos.Workspace, id string, written time.Time) error {
	w := l.newWrite(ws, 1)
	path := fmt.Sprintf("%s/history?source=dir&id=%s&time=%s", workspacePath(ws), id, written.Format(time.RFC3339))
	a := l.callUntilFree(ctx, c, ws, request{method: http.MethodPost, path: path, body: []byte(w.Raw)})
	l.record(func() {
		ws.PastWrites = append(ws.PastWrites, chaos.PastWrite{Span: since(w.Start), ID: id, Raw: w.Raw, Time: written, Acknowledged: a.is(http.StatusOK)})
	})
	if !a.is(http.StatusOK, http.StatusConflict) {
		return a.unexpected(ws, "a history write")
	}
	return nil
}

// delete removes the versions from before a time or, with the zero time, the workspace. It repeats
// the request until one finishes, as an interrupted deletion requires.
func (l *load) delete(ctx context.Context, c *client, ws *chaos.Workspace, before time.Time) error {
	r := request{method: http.MethodDelete, path: workspacePath(ws), means: chaos.Request{Kind: chaos.DeleteAll}}
	if !before.IsZero() {
		r = request{method: http.MethodDelete, path: r.path + "/versions?before=" + before.UTC().Format(time.RFC3339)}
	}
	start := time.Now()
	a := l.callUntilFree(ctx, c, ws, r)
	for a.is(http.StatusConflict) && wait(ctx, retryPause) {
		a = l.callUntilFree(ctx, c, ws, r)
	}
	l.record(func() { ws.Deletions = append(ws.Deletions, chaos.Deletion{Span: since(start), Before: before}) })
	if !a.is(http.StatusOK, http.StatusNotFound) {
		return a.unexpected(ws, "a deletion")
	}
	return nil
}
