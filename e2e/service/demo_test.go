package service_test

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

func TestTheDemoPublishesItsExample(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), stack.Build(t, "./examples/demo"), "-statemill", stack.Binary(t, "statemill"))
	cmd.Dir = tftest.Root()
	got := stack.Capture(t, cmd)
	for pattern, count := range map[string]int{`STAND-IN`: 1, `exact +published`: 2, `finalized, \d+ bytes of raw state, [1-9]\d+ bytes of JSON`: 2} {
		if n := len(regexp.MustCompile(pattern).FindAllString(got.Out, -1)); got.Code != 0 || n != count {
			t.Errorf("%q appears %d times, want %d, in %+v", pattern, n, count, got)
		}
	}
}
