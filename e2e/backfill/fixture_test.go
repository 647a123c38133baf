// Package backfill_test runs backfills, replays and the platform's follower through the real programs.
package backfill_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const prod = "acme/prod"

var epoch = time.Date(2019, 3, 4, 5, 6, 7, 0, time.UTC)

// state has no resources, so it is exact with no schema.
func state(serial int) []byte { return ledgertest.State("one", uint64(serial), "text") }

// awsState needs a schema.
func awsState(serial int) []byte { return fleet.State{Instances: 8, Serial: uint64(serial)}.Bytes() }

// past is a version on the platform, an hour after the serial before.
func past(serial int, content func(int) []byte) platformtest.Past {
	return platformtest.Past{Serial: int64(serial), CreatedAt: epoch.Add(time.Duration(serial) * time.Hour), State: func() []byte { return content(serial) }}
}

// seed makes a workspace on the platform with serials 1 to n, and returns their IDs.
func seed(s *stack.Stack, workspace string, n int) (ids []string) {
	s.Platform.CreateWorkspace(workspace)
	for serial := 1; serial <= n; serial++ {
		ids = append(ids, s.Platform.Seed(workspace, past(serial, state)))
	}
	return ids
}

// load runs a backfill that must end with an exit code, and returns its summary.
func load(t *testing.T, s *stack.Stack, code int, args ...string) backfill.Summary {
	t.Helper()
	return summaryOf(t, s.Try(slices.Concat([]string{"backfill"}, args, []string{"--json"})...), code)
}

func summaryOf(t *testing.T, result stack.Result, code int) (summary backfill.Summary) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Out), &summary); err != nil || result.Code != code {
		t.Fatalf("exit %d, want %d\n%s%s", result.Code, code, result.Out, result.Err)
	}
	return summary
}

// outcomes is loaded, present, skipped and failed.
func outcomes(s backfill.Summary) [4]int {
	return [4]int{s.Outcomes.Loaded, s.Outcomes.Present, s.Outcomes.Skipped, s.Outcomes.Failed}
}

// serials lists a workspace's, oldest first.
func serials(s *stack.Stack, workspace string) (all []uint64) {
	for _, v := range slices.Backward(s.Versions(workspace)) {
		all = append(all, v.Serial)
	}
	return all
}

func requests(s *stack.Stack, step platformtest.Step) int { return s.Platform.Requests().ByStep[step] }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func onlyReads(t *testing.T, s *stack.Stack) {
	t.Helper()
	seen := s.Platform.Requests()
	if len(seen.ByMethod) != 1 || seen.ByMethod["GET"] == 0 || seen.TokensAtStorage > 0 {
		t.Errorf("the platform saw %v, and %d tokens at its storage", seen.ByMethod, seen.TokensAtStorage)
	}
}
