//go:build e2e

package platform_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
)

func TestARollbackIsPublishedAndSoIsTheNextApply(t *testing.T) {
	inEachMode(t, func(t *testing.T, s *stack.Stack) {
		project := backendProject(t, s)
		for size := 1; size <= 3; size++ {
			project.Run("apply", "-auto-approve", fmt.Sprint("-var=size=", size))
		}
		s.Try("log", workspace).Expect(t, 0, ", apply)")
		s.Try("diff", workspace).Expect(t, 0, "+ terraform_data.node[2]")
		asked := s.Try("rollback", workspace, "latest~1")
		asked.Expect(t, 1, "- terraform_data.node[2]")
		asked.Expect(t, 1, "No infrastructure is created, changed or destroyed")
		s.Try("rollback", workspace, "latest~1", "--yes").Expect(t, 0, "rolled back, serial 4")
		s.Await(workspace, api.Latest, stack.Published)
		if serials := platformSerials(s); !slices.Equal(serials, []int64{1, 2, 3, 4}) {
			t.Errorf("the platform has the serials %v", serials)
		}
		if got, want := s.CLI("get", workspace, "--raw"), strings.Replace(s.CLI("get", workspace, "serial:2", "--raw"), `"serial": 2`, `"serial": 4`, 1); got != want {
			t.Errorf("the head is\n%s\nwant\n%s", got, want)
		}
		s.Try("versions", workspace).Expect(t, 0, "a rollback to "+s.Versions(workspace)[2].ID)

		project.Run("plan", "-detailed-exitcode", "-var=size=2")
		project.Run("apply", "-auto-approve", "-var=size=4")
		if v := s.Await(workspace, api.Latest, stack.Published); v.Serial != 5 {
			t.Errorf("the next apply is %+v", v)
		}
	})
}
