//go:build e2e

package backfill_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

func TestAReplayResumesAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	storeHistory(t, s, "old/vpc", state(1), state(2))
	// The cases mostly wait, so all run at once. t.Parallel would allow only one for each processor.
	var cases sync.WaitGroup
	defer cases.Wait()
	for _, step := range []platformtest.Step{
		platformtest.StepLock, platformtest.StepReadCurrent, platformtest.StepCreate, platformtest.StepUploadJSON,
		platformtest.StepUploadRaw, platformtest.StepReadVersion, platformtest.StepUnlock,
	} {
		for _, at := range []platformtest.Moment{platformtest.Before, platformtest.After} {
			target := fmt.Sprintf("acme/%s-%s", at, step)
			s.Platform.CreateWorkspace(target)
			args := []string{"replay", "old/vpc", "--to", target, "--rate=0"}
			reached, _ := s.Platform.Pause(platformtest.Fault{Step: step, Workspace: target, At: at, Skip: 1})
			cases.Go(func() {
				t.Run(target, func(t *testing.T) {
					killAt(t, s.Command(args...), reached, func() {})
					if result := s.Try(args...); result.Code != 0 {
						t.Fatal(result.Err)
					}
					requireReplayed(t, s, "old/vpc", target, "n0", "n1")
				})
			})
		}
	}
}
