//go:build e2e

package platform_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

func TestAKillAtAnyStepOfAPublishLosesNothing(t *testing.T) {
	t.Parallel()
	steps := []platformtest.Step{
		platformtest.StepLock, platformtest.StepReadCurrent, platformtest.StepCreate, platformtest.StepUploadJSON,
		platformtest.StepUploadRaw, platformtest.StepReadVersion, platformtest.StepUnlock,
	}
	for _, step := range steps {
		for _, moment := range []platformtest.Moment{platformtest.Before, platformtest.After} {
			t.Run(fmt.Sprintf("%s %s", moment, step), func(t *testing.T) {
				inEachMode(t, func(t *testing.T, s *stack.Stack) {
					var states [][]byte
					var ids []string
					push := func() {
						states = append(states, ledgertest.State("lineage", uint64(len(states)+1), fmt.Sprint("value ", len(states))))
						ids = append(ids, s.Push(workspace, states[len(states)-1]).ID)
					}
					push()
					s.Await(workspace, api.Latest, stack.Published)

					reached, release := s.Platform.Pause(platformtest.Fault{Step: step, At: moment})
					defer release()
					push()
					push()
					<-reached
					s.Publish.Restart()
					push()
					s.Await(workspace, api.Latest, stack.Published)

					published := s.Platform.Versions(workspace)
					if len(published) != len(states) {
						t.Fatalf("the platform has %d versions, want %d", len(published), len(states))
					}
					for i, got := range published {
						if !bytes.Equal(got.Raw, states[i]) {
							t.Errorf("version %d is\n%s\nwant\n%s", i, got.Raw, states[i])
						}
						if want := s.CLI("get", workspace, ids[i]); string(got.JSON) != want && !s.Platform.Options().DiscardJSON {
							t.Errorf("version %d has JSON\n%s\nwant\n%s", i, got.JSON, want)
						}
					}
					if lock := s.Platform.Lock(workspace); lock.Held() {
						t.Errorf("the platform is left locked: %+v", lock)
					}
				})
			})
		}
	}
}

func TestAKilledReplayResumes(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *stack.Stack) {
		const source = "old/network"
		for serial := range uint64(3) {
			s.Push(source, ledgertest.State("lineage", serial+1, "text"))
		}
		for _, step := range []platformtest.Step{platformtest.StepLock, platformtest.StepUploadRaw, platformtest.StepCreate, platformtest.StepReadVersion} {
			reached, release := s.Platform.Pause(platformtest.Fault{Step: step, At: platformtest.After})
			replay := s.Command("replay", source, "--to", workspace)
			stack.Must(t, replay.Start())
			<-reached
			stack.Must(t, replay.Process.Kill())
			_ = replay.Wait()
			release()
		}
		s.CLI("replay", source, "--to", workspace)
		if got, lock := fmt.Sprint(platformSerials(s)), s.Platform.Lock(workspace); got != "[1 2 3]" || lock.Held() {
			t.Errorf("the platform has the serials %s, and the lock %+v", got, lock)
		}
	})
}
