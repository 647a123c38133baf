//go:build e2e

package schemas_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/jsonstate"
)

const random = "registry.terraform.io/hashicorp/random"

func requiredProvider(name, source, version string) string {
	return fmt.Sprintf("terraform {\n  required_providers {\n    %s = { source = %q, version = %q }\n  }\n}\n", name, source, version)
}

// initProject returns a project after `terraform init`, with one of HashiCorp's providers.
func initProject(t *testing.T, name, version string) *tftest.Project {
	t.Helper()
	p := tftest.New(t, "terraform")
	p.Write("versions.tf", requiredProvider(name, "hashicorp/"+name, version))
	p.Run("init")
	return p
}

// The attributes and the schema_version of random_password changed several times.
const resources = `
resource "random_password" "db" { length = 20 }
resource "random_pet" "name" {}
`

// applyProject returns a project that has state from a release of the random provider, and that state's path.
func applyProject(t *testing.T, version string) (*tftest.Project, string) {
	t.Helper()
	p := initProject(t, "random", version)
	p.Write("main.tf", resources)
	p.Run("apply", "-auto-approve")
	return p, filepath.Join(p.Dir, "terraform.tfstate")
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	stack.Must(t, err)
	return data
}

// runIn runs the CLI in a folder.
func runIn(t *testing.T, dir string, s *stack.Stack, args ...string) stack.Result {
	t.Helper()
	cmd := s.Command(args...)
	cmd.Dir = dir
	return stack.Capture(t, cmd)
}

func expectEmptyCache(t *testing.T, s *stack.Stack) {
	t.Helper()
	if cached := s.CLI("schemas", "list", "--json"); cached != "" {
		t.Errorf("the cache has %s", cached)
	}
}

func hasFidelity(fidelity jsonstate.Fidelity) func(api.Version) bool {
	return func(v api.Version) bool { return v.Render.Fidelity == fidelity }
}
