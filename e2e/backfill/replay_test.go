package backfill_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// storeHistory stores states as a workspace's history, with the IDs n0, n1 and so on.
func storeHistory(t *testing.T, s *stack.Stack, workspace string, states ...[]byte) {
	t.Helper()
	for i, content := range states {
		_, err := s.Client().AddHistory(t.Context(), api.PastVersion{
			Workspace: stack.Workspace(t, workspace), Source: api.Source{Kind: api.FromDir}, RunID: "run-elsewhere",
			ID: fmt.Sprint("n", i), Time: epoch.Add(time.Duration(i) * time.Hour),
		}, client.Bytes(content))
		stack.Must(t, err)
	}
}

// requireReplayed checks that target has just the given versions of source, whole, and is not locked.
func requireReplayed(t *testing.T, s *stack.Stack, source, target string, ids ...string) {
	t.Helper()
	versions := s.Platform.Versions(target)
	if len(versions) != len(ids) || s.Platform.Lock(target).Held() {
		t.Fatalf("%s has %d versions, want %d; its lock is %+v", target, len(versions), len(ids), s.Platform.Lock(target))
	}
	for i, v := range versions {
		if v.Status != platformtest.StatusFinalized || v.Forced || v.Lineage == "" || string(v.Outputs) == "" ||
			string(v.Raw) != s.CLI("get", source, ids[i], "--raw") || string(v.JSON) != s.CLI("get", source, ids[i]) {
			t.Errorf("in %s, %s is %s with state %s, JSON state %s and outputs %s", target, ids[i], v.Status, v.Raw, v.JSON, v.Outputs)
		}
	}
}

func TestAReplayShowsItsPlanAndWhatItSent(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	storeHistory(t, s, "old/vpc", state(7), state(1), state(4), state(9))
	s.Platform.CreateWorkspace(prod)
	refused := s.Try("replay", "old/vpc", "--to", prod)
	equal(t, "exit code", refused.Code, 1)
	contains(t, refused.Err, "add --from n1")
	args := []string{"replay", "old/vpc", "--to", prod, "--from", "n1"}
	contains(t, s.CLI(append(args, "--dry-run")...), "n3  9", "Plan: send 3 versions of old/vpc to acme/prod")
	onlyReads(t, s)

	contains(t, s.CLI(args...), "Plan: send 3", "Sent 3 versions to acme/prod, 3 with JSON state")
	contains(t, s.CLI(args...), "which has the first 3", "Sent 0 versions")
	requireReplayed(t, s, "old/vpc", prod, "n1", "n2", "n3")

	storeHistory(t, s, "old/partial", awsState(1))
	s.Platform.CreateWorkspace(prod)
	contains(t, s.Try("replay", "old/partial", "--to", prod).Err, "below --min-fidelity inferred")
}
