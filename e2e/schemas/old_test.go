//go:build e2e

package schemas_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

func TestRemoteStateFromTerraform011(t *testing.T) {
	t.Parallel()
	s, project := stack.New(t, stack.Options{}), tftest.New(t, "terraform")
	project.Configure("")
	project.Write("network/main.tf", `
output "subnets" { value = ["a", "b"] }
output "zones"   { value = { "example.test." = "Z1" } }
output "rules"   { value = [{ port = "80" }] }
output "key"     { value = "not-for-everyone" }`)
	project.Write("app/main.tf", `
data "terraform_remote_state" "network" {
  backend = "local"
  config { path = "../network/terraform.tfstate" }
}`)
	for _, folder := range []string{"network", "app"} {
		for _, command := range []string{"init -get-plugins=false", "apply -auto-approve"} {
			old := exec.CommandContext(t.Context(), filepath.Join(tftest.Tools(), "packages", "terraform-0.11.14", "bin", "terraform"), strings.Fields(command)...)
			old.Dir, old.Env = filepath.Join(project.Dir, folder), project.Env
			stack.Capture(t, old).Expect(t, 0, "")
		}
	}
	state := filepath.Join(project.Dir, "app", "terraform.tfstate")
	shown := s.Try("show", state, "--min-fidelity", "exact")
	shown.Expect(t, 0, `"config":{"path":"../network/terraform.tfstate"}`)
	shown.Expect(t, 0, `"outputs":{"key":"not-for-everyone","rules":[{"port":"80"}],"subnets":["a","b"],"zones":{"example.test.":"Z1"}}`)
	if redacted := s.CLI("show", state, "--redact"); strings.Contains(redacted, "not-for-everyone") {
		t.Errorf("the redacted state is %s", redacted)
	}
}
