//go:build e2e

package platform_test

import (
	"fmt"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// inEachMode runs a test with a stack that publishes to each kind of server, set up as the manual advises.
func inEachMode(t *testing.T, test func(*testing.T, *stack.Stack)) {
	t.Parallel()
	for name, opts := range platformtest.Modes() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts.TLS = true
			s := stack.Run(t, stack.Options{Platform: opts, Env: []string{"STATEMILL_PUBLISH=acme", "STATEMILL_LEASE=2s", fmt.Sprint("STATEMILL_DEDICATED_USER=", opts.Sparse)}})
			s.Platform.CreateWorkspace(workspace)
			test(t, s)
		})
	}
}
