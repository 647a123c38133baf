//go:build e2e

// Package render measures the renderer beside real Terraform and OpenTofu. Its benchmarks need the
// providers in scripts/tools/bench.optional.
package render

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/fixtures/fleet"
)

var (
	update = flag.Bool("update", false, "write internal/fixtures/fleet/schemas.json again")
	alone  = flag.Bool("alone", false, "do not run Terraform and OpenTofu beside statemill, as when tuning")
)

// awsProject returns a project in which a version of the AWS provider is installed.
func awsProject(t testing.TB, program, version string) *tftest.Project {
	t.Helper()
	p := tftest.New(t, program)
	p.Write("main.tf", fmt.Sprintf("terraform {\n  required_providers {\n    aws = { source = %q, version = %q }\n  }\n}\n", fleet.Provider, version))
	if _, err := p.Try("init"); err != nil {
		t.Fatalf("%v\nInstall the provider with: scripts/install-tools bench", err)
	}
	return p
}

// realDump returns what Terraform prints of a version's schemas. That takes many seconds, so it is
// kept with the tools.
func realDump(t testing.TB, version string) []byte {
	t.Helper()
	path := filepath.Join(tftest.Tools(), "aws-"+version+".json")
	if kept, err := os.ReadFile(path); err == nil {
		return kept
	}
	printed := awsProject(t, "terraform", version).Run("providers", "schema", "-json")
	stack.Must(t, os.WriteFile(path, printed, 0o600))
	return printed
}

// object is a JSON object of a schema dump.
type object = map[string]any

func decode[T any](t testing.TB, data []byte) (v T) {
	t.Helper()
	if err := json.Unmarshal(data, &v); err != nil {
		t.Fatal(err)
	}
	return v
}

type dump struct {
	FormatVersion string                       `json:"format_version"`
	Providers     map[string]map[string]object `json:"provider_schemas"`
}

// BenchmarkFleetSchemas checks the fleet's schemas against the real provider's, or with -update
// writes them. It is a benchmark so that it runs only where the provider is installed.
func BenchmarkFleetSchemas(b *testing.B) {
	full := decode[dump](b, realDump(b, fleet.Version))
	service, err := os.ReadFile(filepath.Join(tftest.Root(), "internal", "fixtures", "fleet", "service.json"))
	if err != nil {
		b.Fatal(err)
	}
	kept := map[string]object{"resource_schemas": {}, "resource_identity_schemas": {}, "data_source_schemas": {}}
	for _, r := range decode[[]struct{ Mode, Type string }](b, service) {
		for section := range kept {
			if schema := full.Providers[fleet.Provider][section][r.Type]; schema != nil && (r.Mode == "data") == (section == "data_source_schemas") {
				kept[section][r.Type] = removeDescriptions(schema)
			}
		}
	}
	full.Providers[fleet.Provider] = kept
	text, err := json.Marshal(full)
	if err != nil {
		b.Fatal(err)
	}
	text = append(text, '\n')
	if *update {
		stack.Must(b, os.WriteFile(filepath.Join(tftest.Root(), "internal", "fixtures", "fleet", "schemas.json"), text, 0o600))
	} else if string(text) != string(fleet.Schemas()) {
		b.Error("the fleet's schemas are not the provider's; run this again with -update")
	}
}

func removeDescriptions(v any) any {
	members, _ := v.(object)
	for name, member := range members {
		// An attribute may be called description too, but then its value is not text. A type's
		// own description is an array, and so is not entered.
		if _, text := member.(string); text && (name == "description" || name == "description_kind" || name == "deprecation_message") {
			delete(members, name)
		}
		removeDescriptions(member)
	}
	return v
}
