//go:build e2e

package following_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

func TestRealAppliesArePublishedOnceAndInOrderAcrossKills(t *testing.T) {
	t.Parallel()
	const (
		defaultKey    = "app/terraform.tfstate"
		qaKey         = "env:/qa/app/terraform.tfstate"
		terragruntKey = "prod/vpc/terraform.tfstate"
	)
	workspaces := map[string]string{defaultKey: "acme/app", qaKey: "acme/app-qa", terragruntKey: "acme/prod-vpc"}
	b := newBucket(t)
	s := stack.Run(t, b.stackOptions())
	for _, workspace := range workspaces {
		s.Platform.CreateWorkspace(workspace)
	}
	viewer, terraform, terragrunt := newTerraform(t, ""), newTerraform(t, backend(b, defaultKey)), newTerragrunt(t, b, "prod/vpc")
	s.CLI("schemas", "import", s.File(viewer.Run("providers", "schema", "-json")), "--lock-file", filepath.Join(viewer.Dir, ".terraform.lock.hcl"))

	// Each apply has a new size, and so writes a new version.
	applies := map[string]int{}
	apply := func(keys ...string) {
		for _, key := range keys {
			args := []string{"apply", "-auto-approve", fmt.Sprint("-var=size=", applies[key])}
			applies[key]++
			if key == terragruntKey {
				terragrunt(args...)
				continue
			}
			terraform.Run("workspace", "select", map[string]string{defaultKey: "default", qaKey: "qa"}[key])
			terraform.Run(args...)
		}
	}
	awaitAll := func() {
		for key, workspace := range workspaces {
			b.awaitPublished(s, key, workspace)
		}
	}

	// The first sight of a key makes only its current object live, so each key has one version until statemill has seen it.
	apply(defaultKey, terragruntKey)
	terraform.Run("workspace", "new", "qa")
	awaitAll()

	// The first kill does not wait for statemill to finish with these applies.
	apply(qaKey, terragruntKey, defaultKey)
	s.Ingest.Kill()
	apply(defaultKey, defaultKey, defaultKey, qaKey, qaKey, terragruntKey, terragruntKey)

	// The second kill comes partway through the versions that one key gained meanwhile.
	missed := b.versions(defaultKey)
	b.proxy.stall(missed[len(missed)-2].id)
	s.Ingest.Restart()
	b.proxy.awaitStall()
	s.Ingest.Kill()
	b.proxy.stall("")
	apply(defaultKey, qaKey, terragruntKey)

	s.Ingest.Restart()
	apply(defaultKey, qaKey, terragruntKey)
	awaitAll()
	b.proxy.awaitPolls(2)

	for key, workspace := range workspaces {
		published := b.expectEachVersionOnce(s, key, workspace)
		if len(published) < applies[key] {
			t.Errorf("%s has %d versions after %d applies", workspace, len(published), applies[key])
		}
		for i, v := range published {
			if shown := viewer.Run("show", "-json", s.File(v.Raw)); !bytes.Equal(bytes.TrimSpace(v.JSON), bytes.TrimSpace(shown)) {
				t.Errorf("version %d of %s has the JSON state\n%s\nand show -json prints\n%s", i, workspace, v.JSON, shown)
			}
		}
	}
	if failed := s.CLI("failed"); failed != "" {
		t.Errorf("jobs failed:\n%s", failed)
	}
	b.proxy.expectOnlyReads()
}
