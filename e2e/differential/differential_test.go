//go:build e2e

// Package differential compares the renderer with real Terraform, byte for byte.
package differential

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/fixtures/statetest"
	"github.com/statemill/statemill/pkg/jsonstate"
)

var (
	types  = flag.Int("types", 400, "how many resource types to generate")
	seed   = flag.Uint64("seed", 1, "the seed of the first batch of types")
	update = flag.Bool("update", false, "write the golden files again")
)

// batchSize is how many types one run of Terraform is given.
const batchSize = 100

func buildProvider(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-tags", "e2e", "-o", filepath.Join(dir, "terraform-provider-any"), "./provider")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the provider: %v\n%s", err, out)
	}
	return dir
}

// terraformShow returns what Terraform prints for a state, with the provider serving a dump's schemas.
func terraformShow(t *testing.T, providerDir string, dump, state []byte) []byte {
	t.Helper()
	p := tftest.New(t, "terraform")
	p.Configure(fmt.Sprintf("provider_installation {\n  dev_overrides { %q = %q }\n}\n", statetest.Address, providerDir))
	p.Env = append(p.Env, "TEST_PROVIDER_SCHEMA="+p.Write("schema.json", string(dump)))
	return p.Run("show", "-json", p.Write("given.tfstate", string(state)))
}

func TestGenerated(t *testing.T) {
	t.Parallel()
	provider := buildProvider(t)
	for n := range uint64((*types + batchSize - 1) / batchSize) {
		t.Run(fmt.Sprint("seed ", *seed+n), func(t *testing.T) {
			t.Parallel()
			g := statetest.New(*seed + n)
			p := g.Provider(batchSize)
			dump, state := p.Dump(), g.State(p)
			schemas, err := jsonstate.ParseSchemas(dump)
			if err != nil {
				t.Fatal(err)
			}
			var got bytes.Buffer
			report, err := jsonstate.Render(t.Context(), &got, state, schemas, jsonstate.Options{})
			if err != nil {
				t.Fatal(err)
			}
			if report.Fidelity != jsonstate.Exact {
				t.Errorf("not exact: %+v", report.Instances[0])
			}
			compare(t, got.Bytes(), terraformShow(t, provider, dump, state))
		})
	}
}

// TestGolden checks that pkg/jsonstate's golden files are what Terraform prints.
func TestGolden(t *testing.T) {
	t.Parallel()
	provider, dir := buildProvider(t), filepath.Join(tftest.Root(), "pkg", "jsonstate", "testdata")
	cases, err := filepath.Glob(filepath.Join(dir, "*.tfstate"))
	if err != nil || len(cases) == 0 {
		t.Fatalf("no states in %s: %v", dir, err)
	}
	for _, state := range cases {
		shown := terraformShow(t, provider, read(t, filepath.Join(dir, "schemas.json")), read(t, state))
		if *update {
			if err := os.WriteFile(state+".golden", shown, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		compare(t, read(t, state+".golden"), shown)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func compare(t *testing.T, got, want []byte) {
	t.Helper()
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	if at < max(len(got), len(want)) {
		near := func(text []byte) []byte { return text[max(at-200, 0):min(at+200, len(text))] }
		instance := want[max(bytes.LastIndex(want[:at], []byte(`{"address"`)), 0):]
		t.Errorf("differs at byte %d, after %.80s\n got: %s\nwant: %s", at, instance, near(got), near(want))
	}
}
