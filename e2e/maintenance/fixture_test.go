// Package maintenance_test deletes, damages, verifies and recovers what the real programs have stored.
package maintenance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

const (
	prod      = "acme/prod"
	statePath = "/v1/workspaces/acme/prod/state"
)

func state(serial uint64) []byte {
	return ledgertest.State("lineage", serial, fmt.Sprint("secret-", serial))
}

// startPublishing returns a server that publishes acme/prod, with that many versions published.
func startPublishing(t *testing.T, opts stack.Options, versions uint64) (s *stack.Stack, ids []string) {
	t.Helper()
	opts.Env = append(opts.Env, "STATEMILL_PUBLISH="+prod, "STATEMILL_LEASE=2s")
	s = stack.Run(t, opts)
	s.Platform.CreateWorkspace(prod)
	for serial := range versions {
		ids = append(ids, s.Push(prod, state(serial+1)).ID)
	}
	s.Await(prod, api.Latest, stack.Published)
	return s, ids
}

// loseNATS kills serve, and removes all that NATS had.
func loseNATS(t *testing.T, s *stack.Stack) {
	t.Helper()
	s.Ingest.Kill()
	stack.Must(t, os.RemoveAll(filepath.Join(s.Dir, "nats")))
}

func serials(s *stack.Stack, workspace string) (all []uint64) {
	for _, v := range s.Versions(workspace) {
		all = append(all, v.Serial)
	}
	return all
}

func publishedSerials(s *stack.Stack) (all []int64) {
	for _, v := range s.Platform.Versions(prod) {
		all = append(all, v.Serial)
	}
	return all
}

func blobPath(s *stack.Stack, key string) string {
	return filepath.Join(s.Dir, "blobs", "workspaces", filepath.FromSlash(key))
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
