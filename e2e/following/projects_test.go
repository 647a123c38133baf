//go:build e2e

package following_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

// With a size of 0 there is no resource to save a snapshot after, so the apply writes exactly one version.
const module = `
terraform {
  required_providers {
    random = { source = "hashicorp/random", version = "3.9.0" }
  }
}
variable "size" { type = number }
resource "random_password" "db" {
  count  = var.size
  length = 24
}
resource "terraform_data" "site" {
  count = var.size
  input = { workspace = terraform.workspace, name = "a<é", ratio = 1 / var.size }
}
output "size" { value = var.size }
output "passwords" {
  value     = random_password.db[*].result
  sensitive = true
}
`

// backend returns an s3 backend that asks nothing of AWS, and does not use the proxy.
func backend(b *bucket, key string) string {
	return fmt.Sprintf(`terraform {
  backend "s3" {
    bucket                      = %q
    key                         = "%s"
    region                      = "us-east-1"
    endpoints                   = { s3 = %q }
    use_path_style              = true
    use_lockfile                = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
  }
}
`, b.name, key, b.server.Endpoint)
}

// newTerraform returns an initialised project with the module, and the given backend if any.
func newTerraform(t *testing.T, backend string) *tftest.Project {
	t.Helper()
	project := tftest.New(t, "terraform")
	project.Write("main.tf", module+backend)
	project.Run("init")
	return project
}

// newTerragrunt lays out one unit in Terragrunt's usual way, and returns a function that runs Terragrunt in it.
func newTerragrunt(t *testing.T, b *bucket, unit string) func(args ...string) {
	t.Helper()
	project := tftest.New(t, "terraform")
	project.Write("modules/app/main.tf", module)
	// With a remote_state block in place of this one, Terragrunt would itself inspect the bucket, and could change it.
	project.Write("live/root.hcl", `generate "backend" {
  path      = "backend.tf"
  if_exists = "overwrite"
  contents  = <<EOT
`+backend(b, "${path_relative_to_include()}/terraform.tfstate")+"EOT\n}\n")
	config := project.Write("live/"+unit+"/terragrunt.hcl", fmt.Sprintf(`include "root" { path = find_in_parent_folders("root.hcl") }
terraform { source = %q }
`, filepath.Join(project.Dir, "modules", "app")))
	// The project's CHECKPOINT_DISABLE turns off Terraform's version check. Terragrunt has no setting for one.
	env := slices.Concat(project.Env, []string{
		"TG_TF_PATH=" + tftest.Program(t, "terraform"),
		"TG_NON_INTERACTIVE=true",
		"TG_TELEMETRY_TRACE_EXPORTER=none",
		"TG_TELEMETRY_METRIC_EXPORTER=none",
		"TG_BACKEND_BOOTSTRAP=false",
		"TG_DISABLE_BUCKET_UPDATE=true",
	})
	return func(args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), tftest.Program(t, "terragrunt"), args...)
		cmd.Dir, cmd.Env = filepath.Dir(config), env
		if result := stack.Capture(t, cmd); result.Code != 0 {
			t.Fatalf("terragrunt %s: exit %d\n%s%s", args, result.Code, result.Out, result.Err)
		}
	}
}
