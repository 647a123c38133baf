//go:build e2e

package pipeline_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// An upgrade stops each stage in turn, and starts another process in its place.
func TestReplacingEachStageUnderWritesLosesNothing(t *testing.T) {
	t.Parallel()
	// A job that is handed to a stopping worker comes back after one lease, so the default would slow the test.
	s := stack.Run(t, stack.Options{Split: true, Env: []string{"STATEMILL_LEASE=5s", "STATEMILL_PUBLISH=acme", "STATEMILL_PUBLISH_RATE=1000"}})

	// The schemas, the token and the lock must outlast the processes that took them.
	s.CacheFleetSchemas()
	token := strings.TrimSpace(s.CLI("tokens", "create", "ci", "--role", "write", "--workspaces", "acme"))
	const lockedState = "/v1/workspaces/acme/locked/state"
	s.Send(token, "LOCK "+lockedState, `{"ID":"long-apply"}`).Expect(t, http.StatusOK, "")

	stop := make(chan struct{})
	group, ctx := errgroup.WithContext(t.Context())
	t.Cleanup(func() {
		if err := group.Wait(); err != nil {
			t.Logf("a writer ended with: %v", err)
		}
	})
	var writers []*writer
	for seed := range uint64(3) {
		w := &writer{workspace: fmt.Sprint("acme/app-", seed), seed: seed, token: token, url: s.URL()}
		s.Platform.CreateWorkspace(w.workspace)
		s.Send(stack.AdminToken, "PUT /v1/workspaces/"+w.workspace+"/pins", fmt.Sprintf("{%q:%q}", fleet.Provider, fleet.Version)).Expect(t, http.StatusOK, "")
		writers = append(writers, w)
		group.Go(func() error { return w.run(ctx, stop) })
	}

	// waitForMore waits until a count includes each writer's next three versions.
	waitForMore := func(what string, count func(*writer) int) {
		t.Helper()
		targets := map[*writer]int{}
		for _, w := range writers {
			targets[w] = len(w.acknowledged()) + 3
		}
		for w, target := range targets {
			ledgertest.Eventually(t, w.workspace+" has more "+what, func() bool {
				stack.Must(t, context.Cause(ctx))
				return count(w) >= target
			})
		}
	}
	published := func(w *writer) int { return len(s.Platform.Versions(w.workspace)) }

	waitForMore("published versions", published)
	for _, stage := range []*stack.Process{s.Ingest, s.Render, s.Publish} {
		stage.Stop()
		// Work piles up while the stage is down, so that its successor takes over jobs that were queued before it started.
		if stage != s.Ingest {
			waitForMore("acknowledged versions", func(w *writer) int { return len(w.acknowledged()) })
		}
		stage.Restart()
		waitForMore("published versions", published)
	}
	close(stop)
	stack.Must(t, group.Wait())

	for _, w := range writers {
		checkNothingIsLost(t, s, w)
	}
	s.Send(token, "LOCK "+lockedState, `{"ID":"another"}`).Expect(t, http.StatusLocked, "long-apply")
	s.Send(token, "UNLOCK "+lockedState, `{"ID":"long-apply"}`).Expect(t, http.StatusOK, "")
	s.Try("failed").Expect(t, 0, "no job has failed")
	if got := s.Try("verify"); got.Code != 0 || got.Out != "" {
		t.Errorf("verify is not clean: %+v", got)
	}
}

func checkNothingIsLost(t *testing.T, s *stack.Stack, w *writer) {
	t.Helper()
	path, ids := "/v1/workspaces/"+w.workspace+"/versions/", w.acknowledged()
	s.Await(w.workspace, ids[len(ids)-1], stack.Published)
	stored, published := s.Versions(w.workspace), s.Platform.Versions(w.workspace)
	slices.Reverse(stored)
	if len(stored) != len(ids) || len(published) != len(ids) {
		t.Fatalf("%s: %d versions were acknowledged, %d are stored and %d are published", w.workspace, len(ids), len(stored), len(published))
	}
	for i, id := range ids {
		name, state := w.workspace+"@"+id, w.state(i+1)
		if v := stored[i]; v.ID != id || v.Render.Fidelity != "exact" || !stack.Published(v) {
			t.Errorf("%s should be stored as version %d, rendered exactly and published; found %+v", name, i+1, v)
		}
		if raw := s.Send(w.token, "GET "+path+id+"/raw", ""); raw.Body != string(state) {
			t.Errorf("%s is not readable as it was written: %d %.200s", name, raw.Status, raw.Body)
		}
		if !bytes.Equal(published[i].Raw, state) {
			t.Errorf("%s is not the platform's version %d, which has serial %d", name, i+1, published[i].Serial)
		}
		if rendered := s.Send(w.token, "GET "+path+id+"/json", ""); rendered.Status != http.StatusOK || rendered.Body != string(published[i].JSON) {
			t.Errorf("%s does not have the same JSON state here and on the platform: %d %.200s", name, rendered.Status, rendered.Body)
		}
	}
	if lock := s.Platform.Lock(w.workspace); lock.Held() {
		t.Errorf("%s is left locked on the platform: %+v", w.workspace, lock)
	}
}

// writer applies to one workspace again and again, as Terraform does: it locks, writes and unlocks.
type writer struct {
	url, workspace, token string
	seed                  uint64

	mu sync.Mutex
	// ids has the ID of each acknowledged version. The first has serial 1.
	ids []string
}

// writeInterval spaces the applies, so that the publisher can catch up. It also spaces the retries.
const writeInterval = 100 * time.Millisecond

func (w *writer) state(serial int) []byte {
	return fleet.State{Instances: 5, Seed: w.seed, Serial: uint64(serial)}.Bytes()
}

func (w *writer) acknowledged() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ids
}

// run ends between two applies once stop is closed, so that no write has an unknown outcome.
func (w *writer) run(ctx context.Context, stop <-chan struct{}) error {
	for serial := 1; ; serial++ {
		if err := w.apply(ctx, serial); err != nil {
			return fmt.Errorf("%s, serial %d: %w", w.workspace, serial, err)
		}
		select {
		case <-stop:
			return nil
		case <-time.After(writeInterval):
		}
	}
}

func (w *writer) apply(ctx context.Context, serial int) error {
	lockID := fmt.Sprint("apply-", serial)
	lock := fmt.Appendf(nil, `{"ID":%q}`, lockID)
	if _, err := w.sendUntilAnswered(ctx, "LOCK", "", lock); err != nil {
		return err
	}
	reply, err := w.sendUntilAnswered(ctx, http.MethodPost, "?ID="+lockID, w.state(serial))
	if err != nil {
		return err
	}
	var written struct{ ID string }
	if err := json.Unmarshal(reply, &written); err != nil {
		return err
	}
	w.mu.Lock()
	w.ids = append(w.ids, written.ID)
	w.mu.Unlock()
	_, err = w.sendUntilAnswered(ctx, "UNLOCK", "", lock)
	return err
}

// sendUntilAnswered repeats a request while ingest is unreachable or answers 503. Any other refusal is an error.
func (w *writer) sendUntilAnswered(ctx context.Context, method, query string, body []byte) ([]byte, error) {
	for {
		status, reply, err := w.send(ctx, method, query, body)
		switch {
		case err == nil && status == http.StatusOK:
			return reply, nil
		case err == nil && status != http.StatusServiceUnavailable:
			return nil, fmt.Errorf("%s got %d %s", method, status, reply)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(writeInterval):
		}
	}
}

func (w *writer) send(ctx context.Context, method, query string, body []byte) (status int, reply []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, method, w.url+"/v1/workspaces/"+w.workspace+"/state"+query, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.SetBasicAuth("statemill", w.token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	reply, err = io.ReadAll(resp.Body)
	return resp.StatusCode, reply, err
}
