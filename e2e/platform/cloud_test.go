//go:build e2e

// Package platform_test checks the stand-in platform against the real CLI, and the publisher against
// the stand-in.
package platform_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const workspace = "acme/network"

const resources = `
variable "size" { type = number }
resource "terraform_data" "node" {
  count = var.size
  input = { name = "node-${count.index}" }
}
output "names" { value = terraform_data.node[*].input.name }
`

// cloudProject returns a project whose cloud block points at the stand-in.
func cloudProject(t *testing.T, server *platformtest.Server) *tftest.Project {
	t.Helper()
	project := tftest.New(t, "terraform")
	project.Configure(fmt.Sprintf("credentials %q {\n  token = %q\n}\n", server.Host(), platformtest.OtherToken))
	project.Env = append(project.Env, "SSL_CERT_FILE="+project.Write("platform.pem", string(server.CertPEM())))
	project.Write("main.tf", resources)
	project.Write("backend.tf", fmt.Sprintf(`terraform {
  cloud {
    hostname     = %q
    organization = "acme"
    workspaces { name = "network" }
  }
}
`, server.Host()))
	project.Run("init")
	return project
}

func TestCloudBlockAppliesAgainstTheStandIn(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string]platformtest.Options{
		"HCP Terraform":  {TLS: true, RateLimit: 30, Intermediate: true},
		"Enterprise":     {TLS: true},
		"old Enterprise": {TLS: true, Inline: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := platformtest.Start(opts)
			t.Cleanup(server.Close)
			server.CreateWorkspace(workspace)
			project := cloudProject(t, server)
			project.Run("apply", "-auto-approve", "-var=size=1")
			project.Run("apply", "-auto-approve", "-var=size=2")

			versions := server.Versions(workspace)
			if len(versions) != 2 || versions[1].Serial <= versions[0].Serial {
				t.Fatalf("got %d versions, want 2 with rising serials", len(versions))
			}
			if shown := project.Run("show", "-json"); !bytes.Equal(bytes.TrimSpace(shown), versions[1].JSON) {
				t.Errorf("uploaded JSON:\n%s\nshow -json:\n%s", versions[1].JSON, shown)
			}
			if got := strings.TrimSpace(string(project.Run("output", "-json", "names"))); got != `["node-0","node-1"]` {
				t.Errorf("output = %s", got)
			}
			if lock := server.Lock(workspace); lock.Held() {
				t.Errorf("left locked: %+v", lock)
			}

			server.SetLock(workspace, platformtest.Lock{User: platformtest.User})
			if _, err := project.Try("apply", "-auto-approve", "-var=size=3"); err == nil || !strings.Contains(err.Error(), "already locked") {
				t.Errorf("apply under another's lock: %v", err)
			}
		})
	}
}
