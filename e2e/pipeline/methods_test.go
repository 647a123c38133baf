//go:build e2e

package pipeline_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

func TestABackendBlockWithOtherMethods(t *testing.T) {
	t.Parallel()
	const path = "/v1/workspaces/" + workspace + "/state"
	for _, program := range programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			s, project := stack.Run(t, stack.Options{}), tftest.New(t, program)
			project.Env = append(project.Env, "TF_HTTP_USERNAME=ci", "TF_HTTP_PASSWORD="+stack.AdminToken)
			project.Write("main.tf", fmt.Sprintf(`resource "terraform_data" "a" {}
terraform {
  backend "http" {
    address        = %q
    update_method  = "PUT"
    lock_address   = %q
    lock_method    = "POST"
    unlock_address = %[2]q
    unlock_method  = "DELETE"
  }
}`, s.URL()+path, s.URL()+path+"/lock"))
			project.Run("init")
			project.Run("apply", "-auto-approve")
			s.Send(stack.AdminToken, "GET "+path, "").Expect(t, http.StatusOK, "terraform_data")

			s.Send(stack.AdminToken, "LOCK "+path, `{"ID":"held"}`).Expect(t, http.StatusOK, "")
			if _, err := project.Try("plan"); err == nil {
				t.Error("a plan ran under someone else's lock")
			}
			project.Run("force-unlock", "-force", "held")
			project.Run("plan", "-detailed-exitcode")
		})
	}
}
