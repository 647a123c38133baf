//go:build e2e

// Package pipeline_test runs real applies through the real programs.
package pipeline_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
)

const workspace = "acme/prod"

var programs = []string{"terraform", "tofu"}

// The mirror has providers under Terraform's registry only.
const configuration = `
terraform {
  required_providers {
    random = { source = "registry.terraform.io/hashicorp/random", version = "3.9.0" }
    tls    = { source = "registry.terraform.io/hashicorp/tls", version = "4.3.0" }
  }
}
variable "size" { type = number }
resource "random_password" "db" { length = 24 }
resource "random_pet" "node" { count = var.size }
resource "tls_private_key" "signer" { algorithm = "ED25519" }
resource "terraform_data" "site" {
  for_each = toset(["a<b", "é"])
  input    = { names = random_pet.node[*].id, ratio = 1 / 3 }
  lifecycle {
    postcondition {
      condition     = self.id != ""
      error_message = "no id"
    }
  }
}
module "child" { source = "./child" }
output "names" { value = toset(random_pet.node[*].id) }
output "password" {
  value     = random_password.db.result
  sensitive = true
}
`

func newProject(t *testing.T, s *stack.Stack, program, config string) *tftest.Project {
	t.Helper()
	project := tftest.New(t, program)
	project.Write("main.tf", config)
	project.Write("child/main.tf", `resource "terraform_data" "inner" { input = 5 }`)
	stack.UseBackend(project, s.URL(), workspace)
	project.Run("init")
	return project
}

func TestAnApplyIsPublishedWithItsJSONState(t *testing.T) {
	t.Parallel()
	for _, program := range programs {
		for _, split := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/split=%t", program, split), func(t *testing.T) {
				t.Parallel()
				s := stack.Run(t, stack.Options{Split: split, Env: []string{"STATEMILL_PUBLISH=acme/*"}})
				s.Platform.CreateWorkspace(workspace)
				project := newProject(t, s, program, configuration)
				s.CLI("schemas", "import", s.File(project.Run("providers", "schema", "-json")),
					"--lock-file", filepath.Join(project.Dir, ".terraform.lock.hcl"))

				for _, size := range []string{"1", "3"} {
					project.Run("apply", "-auto-approve", "-var=size="+size)
					s.Await(workspace, api.Latest, stack.Published)
					published := s.Platform.Versions(workspace)
					got, shown := published[len(published)-1], project.Run("show", "-json")
					if program == "tofu" {
						if diff := cmp.Diff(withoutIdentity(t, shown), withoutIdentity(t, got.JSON)); diff != "" {
							t.Errorf("show -json (-) and the platform's JSON (+):\n%s", diff)
						}
					} else if !bytes.Equal(bytes.TrimSpace(got.JSON), bytes.TrimSpace(shown)) {
						t.Errorf("the platform has\n%s\nand show -json prints\n%s", got.JSON, shown)
					}
					// Ingest checked these bytes against the Content-MD5 that the CLI sent with them.
					if raw := s.CLI("get", workspace, "--raw"); raw != string(got.Raw) {
						t.Errorf("the platform has raw state\n%s\nand the backend has\n%s", got.Raw, raw)
					}
					if diff := cmp.Diff(decode(t, project.Run("state", "pull"))["resources"], decode(t, got.Raw)["resources"]); diff != "" {
						t.Errorf("state pull (-) and the platform's raw state (+):\n%s", diff)
					}
					outputs := decode(t, shown)["values"].(map[string]any)["outputs"]
					if diff := cmp.Diff(outputs, any(decode(t, got.Outputs))); diff != "" {
						t.Errorf("show -json's outputs (-) and json-state-outputs (+):\n%s", diff)
					}
				}
				if got, want := len(s.Platform.Versions(workspace)), len(s.Versions(workspace)); got != want {
					t.Errorf("the platform has %d versions, want %d", got, want)
				}
				for _, process := range []*stack.Process{s.Publish, s.Render, s.Ingest} {
					process.Stop()
				}
				if lock := s.Platform.Lock(workspace); lock.Held() {
					t.Errorf("the platform is left locked: %+v", lock)
				}
			})
		}
	}
}

func decode(t *testing.T, text []byte) (doc map[string]any) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	stack.Must(t, decoder.Decode(&doc))
	return doc
}

// withoutIdentity removes the fields that OpenTofu does not print.
func withoutIdentity(t *testing.T, text []byte) map[string]any {
	t.Helper()
	doc := decode(t, text)
	var strip func(module map[string]any)
	strip = func(module map[string]any) {
		resources, _ := module["resources"].([]any)
		for _, resource := range resources {
			delete(resource.(map[string]any), "identity")
			delete(resource.(map[string]any), "identity_schema_version")
		}
		children, _ := module["child_modules"].([]any)
		for _, child := range children {
			strip(child.(map[string]any))
		}
	}
	strip(doc["values"].(map[string]any)["root_module"].(map[string]any))
	return doc
}
