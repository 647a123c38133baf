package backfill_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/client"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
	"github.com/statemill/statemill/internal/platform/platformtest"
)

// keep stores states as a workspace's history, with the IDs n0, n1 and so on.
func keep(t *testing.T, s *stack.Stack, workspace string, states ...[]byte) {
	t.Helper()
	for i, content := range states {
		_, err := s.Client().AddHistory(t.Context(), api.PastVersion{
			Workspace: stack.Workspace(t, workspace), Source: api.Source{Kind: api.FromDir}, RunID: "run-elsewhere",
			ID: fmt.Sprint("n", i), Time: epoch.Add(time.Duration(i) * time.Hour),
		}, client.Bytes(content))
		stack.Must(t, err)
	}
}

// replayed checks that target has just the given versions of source, whole, and is not locked.
func replayed(t *testing.T, s *stack.Stack, source, target string, ids ...string) {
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

func TestAReplayShowsItsPlanAndSendsEachVersionOnce(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]platformtest.Options{
		"current":        {FinalizeAfter: 20 * time.Millisecond, PendingIsCurrent: true},
		"old Enterprise": {Inline: true, HideLockReason: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := stack.Run(t, stack.Options{Platform: opts})
			keep(t, s, "old/vpc", state(1), state(4), state(4), state(9))
			s.Platform.CreateWorkspace(prod)
			contains(t, s.CLI("replay", "old/vpc", "--to", prod, "--dry-run"), "n3  9", "Plan: send 3 versions of old/vpc to acme/prod")
			onlyReads(t, s)

			contains(t, s.CLI("replay", "old/vpc", "--to", prod), "Plan: send 3", "Sent 3 versions to acme/prod, 3 with JSON state")
			contains(t, s.CLI("replay", "old/vpc", "--to", prod), "which has the first 3", "Sent 0 versions")
			replayed(t, s, "old/vpc", prod, "n0", "n1", "n3")
		})
	}
}

func TestWhatAReplayRefuses(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	keep(t, s, "old/good", state(1), state(2))
	keep(t, s, "old/lineage", ledgertest.State("earlier", 1, ""), state(2), state(3))
	keep(t, s, "old/serial", state(5), state(3), state(6), ledgertest.State("one", 6, "other"), state(7))
	keep(t, s, "old/sealed", []byte(`{"serial":1,"lineage":"one","encrypted_data":"AA=="}`))
	keep(t, s, "old/partial", awsState(1))
	for target, content := range map[string][]byte{prod: nil, "acme/locked": nil, "acme/later": state(2), "acme/other": ledgertest.State("one", 1, "else")} {
		if s.Platform.CreateWorkspace(target); content != nil {
			_, err := s.Platform.Write(target, content)
			stack.Must(t, err)
		}
	}
	s.Platform.SetLock("acme/locked", platformtest.Lock{User: platformtest.User, Reason: "maintenance"})

	for _, c := range []struct{ source, target, want string }{
		{"old/lineage", prod, "the lineage changes at n1 (serial 2). To replay the last 2 of its 3 versions, add --from n1"},
		{"old/serial", prod, "the serial does not rise at n3: 6 follows 6. To replay the last 2 of its 5 versions, add --from n3"},
		{"old/sealed", prod, "n0 is encrypted"},
		{"old/partial", prod, "schemas fetch --missing"},
		{"old/absent", prod, "has no versions"},
		{"old/good", "acme/absent", "never creates a workspace"},
		{"old/good", "acme/locked", "maintenance"},
		{"old/good", "acme/later", "not from this replay"},
		{"old/good", "acme/other", "not from this replay"},
	} {
		result := s.Try("replay", c.source, "--to", c.target)
		equal(t, "exit code", result.Code, 1)
		contains(t, result.Err, c.want)
	}
	onlyReads(t, s)
	s.CLI("replay", "old/serial", "--to", prod, "--from", "n3")
	replayed(t, s, "old/serial", prod, "n3", "n4")
}

func TestAReplaySurvivesAFaultOrAKillAtEachStep(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	keep(t, s, "old/vpc", state(1), state(2))
	for _, step := range []platformtest.Step{
		platformtest.StepLock, platformtest.StepReadCurrent, platformtest.StepCreate, platformtest.StepUploadJSON,
		platformtest.StepUploadRaw, platformtest.StepReadVersion, platformtest.StepUnlock,
	} {
		for _, at := range []platformtest.Moment{platformtest.Before, platformtest.After} {
			for _, kind := range []string{"fault", "kill"} {
				name := fmt.Sprintf("%s-%s-%s", kind, at, step)
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					target := "acme/" + name
					s.Platform.CreateWorkspace(target)
					args, fault := []string{"replay", "old/vpc", "--to", target, "--rate=0"}, platformtest.Fault{Step: step, Workspace: target, At: at, Skip: 1, Times: 1}
					if kind == "fault" {
						fault.Status = http.StatusBadGateway
						s.Platform.Inject(fault)
					} else {
						reached, _ := s.Platform.Pause(fault)
						cmd := s.Command(args...)
						stack.Must(t, cmd.Start())
						<-reached
						stack.Must(t, cmd.Process.Kill())
						_ = cmd.Wait() // It was killed.
					}
					if result := s.Try(args...); result.Code != 0 {
						t.Fatal(result.Err)
					}
					replayed(t, s, "old/vpc", target, "n0", "n1")
				})
			}
		}
	}
}

func TestAReplayStopsAtSomeoneElsesWrite(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	keep(t, s, "old/vpc", state(1), state(5))
	s.Platform.CreateWorkspace(prod)
	reached, release := s.Platform.Pause(platformtest.Fault{Step: platformtest.StepLock, Skip: 1})
	go func() {
		<-reached
		_, _ = s.Platform.Write(prod, state(2))
		release()
	}()
	contains(t, s.Try("replay", "old/vpc", "--to", prod).Err, "serial 2) that is not from this replay")
	equal(t, "versions", len(s.Platform.Versions(prod)), 2)
	equal(t, "lock", s.Platform.Lock(prod), platformtest.Lock{})
}
