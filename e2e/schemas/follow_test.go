//go:build e2e

package schemas_test

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/schemafetch/registry"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// serveFetching starts a server that fetches from a mirror.
func (r *fakeRegistry) serveFetching(t *testing.T, mirror string) *stack.Stack {
	return stack.Run(t, stack.Options{Env: []string{"SSL_CERT_FILE=" + r.cert, "STATEMILL_SCHEMA_FETCH=true", "STATEMILL_SCHEMA_MIRROR=" + mirror}})
}

func awaitStatus(t *testing.T, s *stack.Stack, holds func(string) bool) (status string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(status)
		}
	}()
	ledgertest.Eventually(t, "status says what is expected", func() bool {
		status = s.CLI("status")
		return holds(status)
	})
	return status
}

func nothingIsMissing(status string) bool {
	return !strings.Contains(status, "Missing schema") && strings.Contains(status, "Queued jobs: none")
}

func TestTheAdviceOfStatusAllowsAProviderAndKeepsTheDefault(t *testing.T) {
	t.Parallel()
	r := newFakeRegistry(t)
	r.publishRandom(t, "3.9.0")
	s := r.serveFetching(t, r.mirrorURL())
	_, path := applyProject(t, "3.9.0")
	s.Push("acme/own", bytes.ReplaceAll(read(t, path), []byte(random), []byte(r.address("random"))))
	advice := regexp.MustCompile(`set --schema-allow '(.*)'`)
	status := awaitStatus(t, s, advice.MatchString)
	if s.CLI("get", "acme/own", "--wait"); r.downloads.Load() != 0 {
		t.Error("it was downloaded")
	}

	s.Ingest.Args = append(s.Ingest.Args, "--schema-allow", advice.FindStringSubmatch(status)[1])
	s.Ingest.Restart()
	s.Await("acme/own", api.Latest, hasFidelity(jsonstate.Inferred))
	s.Push("acme/public", read(t, path))
	s.Await("acme/public", api.Latest, hasFidelity(jsonstate.Inferred))
}

func TestAFetcherInItsOwnProcessServesTheStagesAndGetWaitsForIt(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Split: true})
	project, path := applyProject(t, "3.4.3")
	s.Push("acme/first", read(t, path))
	awaitStatus(t, s, func(status string) bool { return strings.Contains(status, "nothing fetches schemas") })

	fetcher := s.Command("schemas", "fetch", "--missing", "--follow", "--mirror", tftest.Mirror())
	stack.Start(t, fetcher.Path, regexp.MustCompile(`(fetched a schema)`), fetcher.Env, fetcher.Args[1:]...)
	awaitStatus(t, s, nothingIsMissing)
	if got, want := s.CLI("get", "acme/first"), project.Run("show", "-json"); got != string(want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}

	keys := initProject(t, "tls", "4.3.0")
	keys.Write("main.tf", `resource "tls_private_key" "a" { algorithm = "ED25519" }`)
	keys.Run("apply", "-auto-approve")
	s.Push("acme/keys", read(t, filepath.Join(keys.Dir, "terraform.tfstate")))
	s.Try("get", "acme/keys", "--wait", "--redact").Expect(t, 0, `"algorithm":"ED25519"`)

	s.Send(stack.AdminToken, "PUT /v1/workspaces/acme/later/pins", `{"hashicorp/null":"3.3.0"}`).Expect(t, 200, "")
	ledgertest.Eventually(t, "the pinned release is cached", func() bool { return strings.Contains(s.CLI("schemas", "list"), "hashicorp/null") })
}

func TestNothingStaysMissingForStatesThatEveryReleaseAddsNullsTo(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	old := tftest.New(t, "terraform")
	old.Configure("")
	old.Write("main.tf", `resource "random_pet" "name" {}`)
	plugins := filepath.Join(tftest.Mirror(), random, "2.3.0", registry.Platform)
	for _, args := range [][]string{{"init", "-plugin-dir", plugins}, {"apply", "-auto-approve"}} {
		cmd := exec.CommandContext(t.Context(), filepath.Join(tftest.Tools(), "packages", "terraform-0.11.14", "bin", "terraform"), args...)
		cmd.Dir, cmd.Env = old.Dir, old.Env
		stack.Capture(t, cmd).Expect(t, 0, "")
	}
	s.CLI("schemas", "fetch", "hashicorp/random@2.3.0", "--mirror", tftest.Mirror())
	s.Push("acme/old", read(t, filepath.Join(old.Dir, "terraform.tfstate")))
	if v := s.Await("acme/old", api.Latest, hasFidelity(jsonstate.Inferred)); len(v.Render.Missing) > 0 {
		t.Errorf("a state from 0.11 lacks %v", v.Render.Missing)
	}

	_, path := applyProject(t, "3.9.0")
	s.Push("acme/edited", bytes.ReplaceAll(read(t, path), []byte(`"prefix": null,`), nil))
	s.Await("acme/edited", api.Latest, stack.Rendered)
	s.Ingest.Args = append(s.Ingest.Args, "--schema-fetch", "--schema-mirror", tftest.Mirror())
	s.Ingest.Restart()
	s.Await("acme/edited", api.Latest, func(v api.Version) bool { return v.Render.Fidelity == jsonstate.Inferred && len(v.Render.Missing) == 1 })
	awaitStatus(t, s, nothingIsMissing)
	s.CLI("verify")
}

// publishInstalled publishes a release from the filesystem mirror, and returns a state that it could have written.
func (r *fakeRegistry) publishInstalled(t *testing.T, name, version string, types ...string) []byte {
	t.Helper()
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	w.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) { return flate.NewWriter(out, flate.BestSpeed) })
	address := "registry.terraform.io/hashicorp/" + name
	stack.Must(t, w.AddFS(os.DirFS(filepath.Join(tftest.Mirror(), address, version, registry.Platform))))
	stack.Must(t, w.Close())
	r.publish(name, version, packed.Bytes())

	var dump tfjson.ProviderSchemas
	stack.Must(t, json.Unmarshal(initProject(t, name, version).Run("providers", "schema", "-json"), &dump))
	var resources []fields
	for _, typeName := range types {
		schema, attributes := dump.Schemas[address].ResourceSchemas[typeName], fields{}
		for attribute := range schema.Block.Attributes {
			attributes[attribute] = nil
		}
		for block := range schema.Block.NestedBlocks {
			attributes[block] = nil
		}
		resources = append(resources, fields{
			"mode": "managed", "type": typeName, "name": "a", "provider": fmt.Sprintf("provider[%q]", address),
			"instances": []fields{{"schema_version": schema.Version, "attributes": attributes}},
		})
	}
	state, err := json.Marshal(fields{"version": 4, "serial": 1, "lineage": "a", "terraform_version": "1.15.5", "resources": resources})
	stack.Must(t, err)
	return state
}

func TestSixtyWorkspacesOnThreeReleasesDownloadEachOnceAndLeaveNone(t *testing.T) {
	t.Parallel()
	name, versions, types := "random", []string{"3.1.0", "3.4.3", "3.9.0"}, []string{"random_password", "random_pet"}
	if *large {
		name, versions, types = "aws", []string{"4.67.0", "5.100.0", "6.46.0"}, []string{"aws_instance", "aws_s3_bucket", "aws_lambda_function"}
	}
	r := newFakeRegistry(t)
	var states [][]byte
	for _, version := range versions {
		states = append(states, r.publishInstalled(t, name, version, types...))
	}
	s := r.serveFetching(t, r.mirrorURL())
	for n := range 60 {
		s.Push(fmt.Sprint("acme/w", n), states[n%3])
	}
	for n := range 60 {
		s.Await(fmt.Sprint("acme/w", n), api.Latest, func(v api.Version) bool { return v.Render.Fidelity == jsonstate.Inferred && len(v.Render.Missing) == 0 })
	}
	if cached := int64(strings.Count(s.CLI("schemas", "list", "--json"), "\n")); cached != 3 || r.downloads.Load() != cached {
		t.Errorf("%d downloads cached %d releases, want 3 and 3", r.downloads.Load(), cached)
	}
	ledgertest.Eventually(t, "no package is on disk", func() bool {
		left, err := filepath.Glob(filepath.Join(filepath.Dir(s.Dir), "statemill-*"))
		return err == nil && len(left) == 0
	})
}

func TestARealStateIsListedUnderTheReleaseThatWroteItAsAGuess(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.CLI("schemas", "fetch", "hashicorp/random@3.4.3", "hashicorp/random@3.9.0", "--mirror", tftest.Mirror())
	project := initProject(t, "random", "3.4.3")
	project.Write("main.tf", `resource "random_pet" "name" {}`)
	project.Run("apply", "-auto-approve")
	push := func(workspace string) {
		s.Push(workspace, read(t, filepath.Join(project.Dir, "terraform.tfstate")))
		s.Await(workspace, api.Latest, stack.Rendered)
	}
	push("acme/unpinned")

	s.CLI("schemas", "sync", "acme/upgraded", project.Dir)
	project.Write("versions.tf", requiredProvider("random", "hashicorp/random", "3.9.0"))
	project.Run("init", "-upgrade")
	project.Run("apply", "-auto-approve", "-replace", "random_pet.name")
	push("acme/upgraded")
	s.AwaitIndex()
	const both = `SELECT count(*) AS n FROM providers WHERE guess AND fits LIKE '%"3.4.3"%' AND fits LIKE '%"3.9.0"%' AND (pinned IS NULL OR pin_time IS NOT NULL)`
	s.Try("query", both, "--json").Expect(t, 0, `{"n":2}`)
}
