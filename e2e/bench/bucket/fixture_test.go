//go:build e2e

// Package bucket_test counts and times the requests that the stage programs make to a bucket.
package bucket_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/helpers/parallel"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// installation is the stage programs, on a bucket of their own.
type installation struct {
	*stack.Stack
	*s3test.Proxy
	t testing.TB
}

func install(t testing.TB, store *s3test.Server, opts stack.Options) installation {
	t.Helper()
	proxy := store.Proxy(t)
	opts.Split, opts.Env = true, []string{"STATEMILL_BLOB_URL=" + proxy.URL}
	s := installation{stack.Run(t, opts), proxy, t}
	s.CacheFleetSchemas()
	return s
}

// write posts a state as Terraform's http backend does.
func (s installation) write(workspace string, state []byte) {
	s.Send(stack.AdminToken, "POST /v1/workspaces/"+workspace+"/state", string(state)).Expect(s.t, http.StatusOK, "")
}

func (s installation) pin(workspace string) {
	stack.Must(s.t, s.Client().SetPins(s.t.Context(), stack.Workspace(s.t, workspace), fleet.Pins()))
}

func typical(serial int) []byte { return fleet.State{Instances: 100, Serial: uint64(serial)}.Bytes() }

// addWorkspaces gives each of the workspaces from one number up to another a small state.
func (s installation) addWorkspaces(from, to int) {
	var names []string
	for n := from; n < to; n++ {
		names = append(names, fmt.Sprintf("acme/team-%05d", n))
	}
	stack.Must(s.t, parallel.ForEach(s.t.Context(), 16, names, func(_ context.Context, name string) error {
		s.write(name, ledgertest.State("lineage", 1, name))
		return nil
	}))
	s.settle()
}

// settle waits until all is rendered and indexed. Asking makes no request to the bucket.
func (s installation) settle() {
	s.t.Helper()
	for last := ""; ; {
		var status api.Status
		time.Sleep(100 * time.Millisecond)
		// A long queue may take its time, as long as it moves.
		ledgertest.Eventually(s.t, "the work goes on", func() bool {
			var err error
			status, err = s.Client().Status(s.t.Context())
			return err == nil && (isSettled(status) || fmt.Sprint(status.Queues, status.Index.Behind) != last)
		})
		if last = fmt.Sprint(status.Queues, status.Index.Behind); isSettled(status) {
			return
		}
	}
}

func isSettled(status api.Status) bool {
	return status.Index.Behind == 0 && !slices.ContainsFunc(status.Queues, func(q api.Backlog) bool { return q.Jobs > 0 && q.Queue != "wake" })
}

// probe asks what Kubernetes and Prometheus do.
func (s installation) probe() {
	for _, process := range []*stack.Process{s.Ingest, s.Render, s.Publish, s.Index} {
		for _, path := range []string{"/readyz", "/metrics"} {
			if process != nil {
				s.At(process).Send("", "GET "+path, "").Expect(s.t, http.StatusOK, "")
			}
		}
	}
}
