//go:build e2e

package schemas_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/jsonstate"
)

var large = flag.Bool("large", false, "also read the providers in scripts/tools/schemas.optional")

// stateWithEveryType returns a state with an instance of each type in a dump, in which nested blocks have one element.
func stateWithEveryType(t *testing.T, dump []byte) []byte {
	t.Helper()
	var parsed tfjson.ProviderSchemas
	stack.Must(t, json.Unmarshal(dump, &parsed))
	var fill func(block *tfjson.SchemaBlock, depth int) fields
	fill = func(block *tfjson.SchemaBlock, depth int) fields {
		value := fields{}
		for name, nested := range block.NestedBlocks {
			switch {
			case depth == 0:
			case nested.NestingMode == tfjson.SchemaNestingModeSingle:
				value[name] = fill(nested.Block, depth-1)
			case nested.NestingMode == tfjson.SchemaNestingModeList:
				value[name] = []fields{fill(nested.Block, depth-1)}
			}
		}
		return value
	}
	var all []fields
	for address, provider := range parsed.Schemas {
		for mode, schemas := range map[string]map[string]*tfjson.Schema{"managed": provider.ResourceSchemas, "data": provider.DataSourceSchemas} {
			for name, schema := range schemas {
				instance := fields{"schema_version": schema.Version, "attributes": fill(schema.Block, 2)}
				if identity := provider.ResourceIdentitySchemas[name]; identity != nil && mode == "managed" {
					instance["identity_schema_version"], instance["identity"] = identity.Version, fields{}
				}
				all = append(all, fields{"mode": mode, "type": name, "name": "a", "provider": fmt.Sprintf("provider[%q]", address), "instances": []fields{instance}})
			}
		}
	}
	state, err := json.Marshal(fields{"version": 4, "serial": 1, "lineage": "test", "terraform_version": "1.15.5", "resources": all})
	stack.Must(t, err)
	return state
}

func TestASchemaReadDirectlyIsTheOneThatTerraformPrints(t *testing.T) {
	t.Parallel()
	providers := []string{"random@2.3.0", "random@3.9.0", "tls@4.3.0", "helm@3.1.2"}
	if *large {
		providers = append(providers, "kubernetes@3.1.0", "aws@6.46.0", "azurerm@4.74.0", "google@7.33.0")
	}
	for _, provider := range providers {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			name, version, _ := strings.Cut(provider, "@")
			p, direct, imported := initProject(t, name, version), stack.New(t, stack.Options{}), stack.New(t, stack.Options{})
			printed := p.Run("providers", "schema", "-json")
			dump, state, pin := direct.File(printed), direct.File(stateWithEveryType(t, printed)), "--pin=hashicorp/"+name+"="+version
			direct.CLI("schemas", "add", p.Dir)
			imported.CLI("schemas", "import", dump, pin)

			got := direct.CLI("show", state, pin, "--min-fidelity", "exact")
			if got != imported.CLI("show", state, pin) || got != string(p.Run("show", "-json", state)) {
				t.Error("the two schemas and Terraform do not all give the same bytes")
			}
			// An import is refused if any type differs, however deep, and reports a change if it has more.
			direct.Try("schemas", "import", dump, pin).Expect(t, 0, "already cached")
		})
	}
}

func TestTheAWSSchemaIsSmallAndASecondVersionAddsLittle(t *testing.T) {
	if !*large {
		t.Skip("needs -large, and `scripts/install-tools schemas`")
	}
	t.Parallel()
	s := stack.New(t, stack.Options{})
	add := func(version string) (size int64) {
		s.CLI("schemas", "add", initProject(t, "aws", version).Dir)
		stack.Must(t, filepath.Walk(s.Dir, func(_ string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				size += info.Size()
			}
			return err
		}))
		return size
	}
	first := add("6.46.0")
	second := add("6.42.0") - first
	t.Logf("6.46.0 takes %d bytes, and 6.42.0 adds %d", first, second)
	if first >= 2e6 || second >= first/5 {
		t.Error("want under 2 MB, and under a fifth of that")
	}
}

func TestShowNeedsNoSetUpAndRunsAProviderOnce(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{})
	p, _ := applyProject(t, "3.9.0")
	want := string(p.Run("show", "-json"))
	if got := runIn(t, p.Dir, s, "show", "--min-fidelity", "exact"); got.Out != want || !strings.Contains(got.Err, "cached") {
		t.Errorf("got %+v\nwant %s", got, want)
	}
	stack.Must(t, os.RemoveAll(filepath.Join(p.Dir, ".terraform")))
	if got := runIn(t, p.Dir, s, "show", "--min-fidelity", "exact"); got.Out != want || got.Err != "" {
		t.Errorf("with the provider gone, got %+v", got)
	}
}

func TestAProviderThatDoesNotMatchTheLockFileIsNotRun(t *testing.T) {
	t.Parallel()
	s := stack.New(t, stack.Options{})
	p, _ := applyProject(t, "3.9.0")
	dir := filepath.Join(p.Dir, ".terraform", "providers", random, "3.9.0", registry.Platform)
	stack.Must(t, os.Remove(dir)) // It is a link into the mirror.
	stack.Must(t, os.Mkdir(dir, 0o700))
	stack.Must(t, os.WriteFile(filepath.Join(dir, "terraform-provider-random"), []byte("#!/bin/sh\necho impostor >&2\n"), 0o700))

	added, shown := runIn(t, p.Dir, s, "schemas", "add"), runIn(t, p.Dir, s, "show")
	added.Expect(t, 1, "does not match any checksum that the lock file records")
	shown.Expect(t, 0, "partial")
	if strings.Contains(added.Err+shown.Err, "impostor") {
		t.Error("the provider was run")
	}
	expectEmptyCache(t, s)
}

func TestAddTakesAPackedMirrorAndRefusesAnotherSchemaForAVersion(t *testing.T) {
	t.Parallel()
	s, r, mirror := stack.New(t, stack.Options{}), newFakeRegistry(t), t.TempDir()
	stack.Must(t, os.MkdirAll(filepath.Join(mirror, random), 0o700))
	storeAs310 := func(version string) {
		stack.Must(t, os.WriteFile(filepath.Join(mirror, random, fileName("random", "3.1.0")), r.publishRandom(t, version).archive, 0o600))
	}
	storeAs310("3.1.0")
	s.Try("schemas", "add", mirror).Expect(t, 0, "random 3.1.0: cached")
	storeAs310("3.9.0")
	s.Try("schemas", "add", mirror).Expect(t, 1, "--replace")
	s.Try("schemas", "add", mirror, "--replace").Expect(t, 0, "random 3.1.0: cached")
}

func TestAfterSyncAppliesAreExactAndEarlierVersionsKeepTheirPins(t *testing.T) {
	t.Parallel()
	const workspace = "acme/prod"
	s, p := stack.Run(t, stack.Options{}), tftest.New(t, "terraform")
	stack.UseBackend(p, s.URL(), workspace)
	p.Write("main.tf", resources)
	for _, version := range []string{"3.4.3", "3.9.0"} {
		p.Write("versions.tf", requiredProvider("random", "hashicorp/random", version))
		p.Run("init", "-upgrade")
		s.CLI("schemas", "sync", workspace, p.Dir)
		p.Run("apply", "-auto-approve", "-replace=random_pet.name")
		v := s.Await(workspace, api.Latest, stack.Rendered)
		if v.Render.Fidelity != jsonstate.Exact || v.Pins[random] != version || s.CLI("get", workspace) != string(p.Run("show", "-json")) {
			t.Errorf("with %s: got %+v", version, v)
		}
	}
	versions := s.Versions(workspace)
	if first := versions[len(versions)-1]; first.Pins[random] != "3.4.3" {
		t.Errorf("the first version now has the pins %v", first.Pins)
	}
}
