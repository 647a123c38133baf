//go:build e2e

package backfill_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const configuration = `
variable "size" { type = number }
resource "terraform_data" "node" {
  count = var.size
  input = "node-${count.index}"
}
output "names" { value = terraform_data.node[*].input }
`

func TestTerraformCarriesOnAfterAReplay(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Platform: platformtest.Options{TLS: true, RateLimit: 30}})
	local := tftest.New(t, "terraform")
	local.Write("main.tf", configuration)
	local.Run("init")
	local.Run("apply", "-auto-approve", "-var=size=1")
	local.Run("apply", "-auto-approve", "-var=size=2")
	equal(t, "outcomes", outcomes(load(t, s, 0, "dir", local.Dir, "--org=old")), [4]int{2, 0, 0, 0})

	s.Platform.CreateWorkspace(prod)
	s.CLI("replay", "old/default", "--to", prod)
	sent := s.Platform.Versions(prod)
	if shown := local.Run("show", "-json"); len(sent) != 2 || !bytes.Equal(bytes.TrimSpace(sent[1].JSON), bytes.TrimSpace(shown)) {
		t.Fatalf("the platform has %d versions, and the last does not have this JSON state: %s", len(sent), shown)
	}

	cloud := tftest.New(t, "terraform")
	cloud.Configure(fmt.Sprintf("credentials %q {\n  token = %q\n}\n", s.Platform.Host(), platformtest.OtherToken))
	cloud.Env = append(cloud.Env, "SSL_CERT_FILE="+cloud.Write("platform.pem", string(s.Platform.CertPEM())))
	cloud.Write("main.tf", configuration+fmt.Sprintf(`terraform {
  cloud {
    hostname     = %q
    organization = "acme"
    workspaces { name = "prod" }
  }
}
`, s.Platform.Host()))
	cloud.Run("init")
	cloud.Run("plan", "-detailed-exitcode", "-var=size=2") // Any change is exit code 2.
	contains(t, string(cloud.Run("output", "-json", "names")), `["node-0","node-1"]`)
	cloud.Run("apply", "-auto-approve", "-var=size=3")

	all := s.Platform.Versions(prod)
	if next := all[len(all)-1]; len(all) != 3 || next.Serial != sent[1].Serial+1 || next.Lineage != sent[0].Lineage {
		t.Errorf("of %d versions the last has serial %d and lineage %s, after %d and %s", len(all), next.Serial, next.Lineage, sent[1].Serial, sent[0].Lineage)
	}
}
