// Package tftest runs the real Terraform and OpenTofu for tests, cut off from everything but
// loopback. scripts/install-tools installs them.
package tftest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// Root returns the repository's top folder.
var Root = sync.OnceValue(func() string {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		panic(fmt.Sprintf("finding the repository: %v", err))
	}
	return filepath.Dir(strings.TrimSpace(string(out)))
})

// Tools returns the folder that scripts/install-tools fills.
func Tools() string { return cmp.Or(os.Getenv("STATEMILL_TOOLS"), filepath.Join(Root(), ".tools")) }

// Mirror returns the filesystem mirror of real providers.
func Mirror() string { return filepath.Join(Tools(), "plugins") }

// Program returns the path of an installed program, and fails the test if it is missing.
func Program(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Tools(), "bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%s is not installed; run `make tools`: %v", name, err)
	}
	return path
}

// IsolatedEnv returns the variables that keep a program from checking for updates, fetching providers or looking for real AWS credentials.
func IsolatedEnv() []string {
	return []string{"CHECKPOINT_DISABLE=1", "STATEMILL_SCHEMA_FETCH=false", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true"}
}

// Project is a working folder and the CLI that runs in it.
type Project struct {
	Dir string
	// Env is the CLI's whole environment. Later entries win.
	Env []string

	t       testing.TB
	program string
	config  string
}

// New makes an empty project for program, "terraform" or "tofu". Providers come from the given
// filesystem mirrors, or from Mirror if there are none.
func New(t testing.TB, program string, mirrors ...string) *Project {
	t.Helper()
	home := t.TempDir()
	p := &Project{Dir: t.TempDir(), t: t, program: Program(t, program), config: filepath.Join(home, "cli.tfrc")}
	p.Env = append(IsolatedEnv(),
		"HOME="+home,
		"PATH="+os.Getenv("PATH"),
		"TF_CLI_CONFIG_FILE="+p.config,
		"TF_IN_AUTOMATION=1",
		"TF_INPUT=0",
	)
	if len(mirrors) == 0 {
		mirrors = []string{Mirror()}
	}
	var methods strings.Builder
	for _, mirror := range mirrors {
		fmt.Fprintf(&methods, "  filesystem_mirror {\n    path = %q\n  }\n", mirror)
	}
	p.Configure("provider_installation {\n" + methods.String() + "}\n")
	return p
}

// Configure replaces the CLI's configuration file.
func (p *Project) Configure(text string) {
	p.t.Helper()
	ledgertest.Must(p.t, os.WriteFile(p.config, []byte(text), 0o600))
}

// Write puts a file in the project and returns its path.
func (p *Project) Write(name, text string) string {
	p.t.Helper()
	path := filepath.Join(p.Dir, name)
	ledgertest.Must(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
	ledgertest.Must(p.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Command prepares a call of the CLI. It is killed when the test ends.
func (p *Project) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), p.program, args...)
	cmd.Dir, cmd.Env = p.Dir, p.Env
	return cmd
}

// Try runs the CLI and returns its standard output. An error includes its standard error.
func (p *Project) Try(args ...string) ([]byte, error) {
	out, err := p.Command(args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(p.program), strings.Join(args, " "), err, exit.Stderr)
	}
	return out, err
}

// Run is Try for a call that must succeed.
func (p *Project) Run(args ...string) []byte {
	p.t.Helper()
	out, err := p.Try(args...)
	if err != nil {
		p.t.Fatalf("%v\n%s", err, out)
	}
	return out
}
