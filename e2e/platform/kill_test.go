//go:build e2e

package platform_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
	"github.com/statemill/statemill/internal/platform/platformtest"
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
				t.Parallel()
				s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_PUBLISH=acme", "STATEMILL_LEASE=2s"}})
				s.Platform.CreateWorkspace(workspace)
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
					if want := s.CLI("get", workspace, ids[i]); string(got.JSON) != want {
						t.Errorf("version %d has JSON\n%s\nwant\n%s", i, got.JSON, want)
					}
				}
				if lock := s.Platform.Lock(workspace); lock.Held() {
					t.Errorf("the platform is left locked: %+v", lock)
				}
			})
		}
	}
}
