//go:build e2e

// Package install_test gets statemill in each way that a user can, and runs it outside the checkout.
package install_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

const (
	module    = "github.com/statemill/statemill"
	workspace = "acme/prod"
)

// run runs a program that must succeed, with additions to this process's environment.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	got := stack.Capture(t, cmd)
	if got.Code != 0 {
		t.Fatalf("%s %s: exit %d\n%s", program, strings.Join(args, " "), got.Code, got.Err)
	}
	return got.Out
}

// mainJob takes a real apply to the platform, using no statemill but the given one.
func mainJob(t *testing.T, binary string) {
	t.Helper()
	s := stack.New(t, stack.Options{})
	s.Platform.CreateWorkspace(workspace)
	s.Ingest = stack.Start(t, binary, stack.Listening, s.Env, "serve", "--publish", workspace)
	project := tftest.New(t, "terraform")
	project.Write("main.tf", string(demoFile(t, "main.tf")))
	stack.UseBackend(project, s.URL(), workspace)
	project.Run("init")
	run(t, project.Dir, s.Env, binary, "schemas", "sync", workspace)
	project.Run("apply", "-auto-approve")

	v := s.Await(workspace, api.Latest, stack.Published)
	published := s.Platform.Versions(workspace)
	if got, want := published[len(published)-1].JSON, project.Run("show", "-json"); !bytes.Equal(got, want) || v.Render.Fidelity != "exact" {
		t.Errorf("the platform has %s JSON\n%s\nand show -json prints\n%s", v.Render.Fidelity, got, want)
	}
	if version := run(t, project.Dir, s.Env, binary, "version"); !strings.HasPrefix(version, "statemill v") {
		t.Errorf("version prints %s", version)
	}
}

func demoFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(tftest.Root(), "examples", "demo", "project", name))
	stack.Must(t, err)
	return data
}

func TestFromAnArchive(t *testing.T) {
	t.Parallel()
	dist := t.TempDir()
	run(t, tftest.Root(), []string{"DIST=" + dist, "GOPROXY=off"}, "scripts/dist", runtime.GOOS+"/"+runtime.GOARCH)
	archive, _, _ := strings.Cut(run(t, dist, nil, "shasum", "--check", "SHA256SUMS"), ": OK")
	run(t, dist, nil, "tar", "-xzf", archive)
	unpacked := filepath.Join(dist, strings.TrimSuffix(archive, ".tar.gz"))
	mainJob(t, filepath.Join(unpacked, "statemill"))

	for _, stage := range stages {
		if target, err := os.Readlink(filepath.Join(unpacked, stage)); target != "statemill" {
			t.Errorf("%s is not a link to statemill: %v", stage, err)
		}
	}
	stagesJob(t, unpacked)
}

func TestTheStagesBuildAsProgramsOfTheirOwn(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	run(t, tftest.Root(), nil, "go", "build", "-tags", "disable_grpc_modules", "-ldflags", "-s -w", "-o", bin, "./cmd/ingest", "./cmd/render", "./cmd/publish", "./cmd/index")
	stagesJob(t, bin)
}

var stages = []string{"ingest", "render", "publish", "index"}

// stagesJob takes a state through the four stage programs in a folder.
func stagesJob(t *testing.T, bin string) {
	t.Helper()
	s := stack.Run(t, stack.Options{Bin: bin, Split: true, Indexed: true, Env: []string{"STATEMILL_PUBLISH=" + workspace}})
	s.Platform.CreateWorkspace(workspace)
	s.Await(workspace, s.Push(workspace, ledgertest.State("lineage", 1, "value")).ID, stack.Published)
	s.AwaitIndex()
}

// fromGit is an environment in which the go command takes statemill's last commit from the checkout,
// through git, and other modules from this machine's cache.
func fromGit(t *testing.T) (env []string, commit string) {
	t.Helper()
	root, cache := tftest.Root(), t.TempDir()
	return []string{
		"GOPRIVATE=" + module, "GOSUMDB=off", "GOMODCACHE=" + cache,
		"GOPROXY=file://" + strings.TrimSpace(run(t, root, nil, "go", "env", "GOMODCACHE")) + "/cache/download",
		// With -trimpath, what was compiled from the machine's own module cache is used again.
		"CGO_ENABLED=0", "GOFLAGS=" + os.Getenv("GOFLAGS") + " -trimpath -modcacherw",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + root + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, strings.TrimSpace(run(t, root, nil, "git", "rev-parse", "HEAD"))
}

func TestFromGit(t *testing.T) {
	t.Parallel()
	env, commit := fromGit(t)

	t.Run("go install", func(t *testing.T) {
		bin := t.TempDir()
		run(t, bin, append(env, "GOBIN="+bin), "go", "install", "-tags", "disable_grpc_modules", module+"/cmd/statemill@"+commit)
		mainJob(t, filepath.Join(bin, "statemill"))
	})

	t.Run("another module", func(t *testing.T) {
		dir := t.TempDir()
		source, err := os.ReadFile("testdata/producer.go")
		stack.Must(t, err)
		stack.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), source, 0o600))
		run(t, dir, env, "go", "mod", "init", "example.com/producer")
		run(t, dir, env, "go", "get", module+"/pkg/jsonstate@"+commit, module+"/pkg/events@"+commit)

		s := stack.Run(t, stack.Options{})
		state, schemas := s.File(demoFile(t, "second.tfstate")), s.File(demoFile(t, "schemas.json"))
		s.CLI("schemas", "import", schemas, "--pin", "hashicorp/random=3.9.0")
		rendered := run(t, dir, append(env, "STATEMILL_SERVER="+s.URL(), "STATEMILL_TOKEN="+stack.AdminToken), "go", "run", ".", state, schemas)
		s.Await(workspace, api.Latest, stack.Rendered)
		if served := s.CLI("get", workspace); served != rendered || !strings.Contains(served, "random_pet.node[1]") {
			t.Errorf("the library rendered\n%s\nand the server\n%s", rendered, served)
		}
	})
}
