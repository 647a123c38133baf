//go:build e2e

package pipeline_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// An apply of this holds the lock until a file named go appears.
const slow = `
resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "while [ -e main.tf ] && [ ! -e go ]; do sleep 0.05; done" }
}
`

// holdLock starts an apply, and returns once it has the lock.
func holdLock(t *testing.T, s *stack.Stack, project *tftest.Project) (lock api.Lock, apply *os.Process, wait func() error) {
	t.Helper()
	cmd := project.Command("apply", "-auto-approve")
	stack.Must(t, cmd.Start())
	ledgertest.Eventually(t, "the apply has the lock", func() bool {
		ws, err := s.Client().Workspace(t.Context(), stack.Workspace(t, workspace))
		if err == nil && ws.Lock != nil {
			lock = *ws.Lock
		}
		return lock.ID != ""
	})
	return lock, cmd.Process, cmd.Wait
}

func TestAConflictNamesTheHolderAndLockTimeoutWaits(t *testing.T) {
	t.Parallel()
	for _, program := range programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			s := stack.Run(t, stack.Options{})
			holder, other := newProject(t, s, program, slow), newProject(t, s, program, slow)
			lock, _, wait := holdLock(t, s, holder)

			if _, err := other.Try("plan"); err == nil || !strings.Contains(err.Error(), lock.ID) {
				t.Errorf("a plan under lock %s: %v", lock.ID, err)
			}
			if status := s.CLI("status", workspace); !strings.Contains(status, lock.Who) {
				t.Errorf("status does not name %s:\n%s", lock.Who, status)
			}
			refusals := func() int { return strings.Count(s.Ingest.Log(), `"status":423`) }
			before := refusals()
			patient := other.Command("plan", "-detailed-exitcode", "-lock-timeout=2m")
			stack.Must(t, patient.Start())
			ledgertest.Eventually(t, "the plan is turned away", func() bool { return refusals() > before })
			holder.Write("go", "")
			stack.Must(t, wait())
			// No changes: the plan saw the apply's state.
			stack.Must(t, patient.Wait())
		})
	}
}

func TestForceUnlockFreesADeadApplysLock(t *testing.T) {
	t.Parallel()
	for _, program := range programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			s := stack.Run(t, stack.Options{})
			project := newProject(t, s, program, slow)
			lock, apply, wait := holdLock(t, s, project)
			stack.Must(t, apply.Kill())
			if wait() == nil {
				t.Fatal("the apply ended by itself")
			}
			project.Write("go", "")

			// The lock outlives the server too.
			s.Ingest.Restart()
			if _, err := project.Try("plan"); err == nil {
				t.Fatal("a plan ran under a dead apply's lock")
			}
			project.Run("force-unlock", "-force", lock.ID)
			project.Run("apply", "-auto-approve")
		})
	}
}

func TestAStaleUnlockedWriteIsRefused(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	project := newProject(t, s, "terraform", `
variable "n" {}
resource "terraform_data" "one" { input = var.n }`)
	project.Run("apply", "-auto-approve", "-var=n=1")
	old := project.Write("old.json", string(project.Run("state", "pull")))
	project.Run("apply", "-auto-approve", "-var=n=2")
	head := s.CLI("get", workspace, "--raw")

	if _, err := project.Try("state", "push", "-force", "-lock=false", filepath.Base(old)); err == nil || !strings.Contains(err.Error(), "409") {
		t.Errorf("an unlocked push of an old state: %v", err)
	}
	if s.CLI("get", workspace, "--raw") != head {
		t.Error("the refused write moved the head")
	}
	project.Run("state", "push", "-force", filepath.Base(old))
	project.Run("plan", "-detailed-exitcode", "-var=n=1")
}
