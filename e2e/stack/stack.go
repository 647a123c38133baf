// Package stack runs statemill's real programs for tests and benchmarks, on loopback, beside the
// stand-in platform. It needs only Go.
package stack

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
	"github.com/statemill/statemill/pkg/events"
)

// AdminToken is every stack's admin token.
const AdminToken = "test-admin-token"

// Options describes a stack.
type Options struct {
	// Split runs the three stage programs on a nats-server process, in place of serve.
	Split bool
	// Indexed adds the index program to those. serve has it built in.
	Indexed bool
	// Clustered makes that three nats-servers, each with a copy of every stream.
	Clustered bool
	// Bin is the folder of the programs, if they are not the working tree's.
	Bin string
	// Encrypted gives the servers a key.
	Encrypted bool
	Platform  platformtest.Options
	// Env holds settings for the servers, such as STATEMILL_PUBLISH=acme.
	Env []string
}

// Stack is a running statemill.
type Stack struct {
	// Dir is the data folder.
	Dir      string
	Platform *platformtest.Server
	// Env is the environment of the servers and the CLI.
	Env []string
	// With serve, the stages are one process, and NATS is nil.
	Ingest, Render, Publish, Index, NATS *Process

	t   testing.TB
	bin string
}

// New returns a data folder and a platform, with no server yet. That is enough for local commands.
func New(t testing.TB, opts Options) *Stack {
	t.Helper()
	home := t.TempDir()
	s := &Stack{t: t, bin: opts.Bin, Dir: filepath.Join(home, "data"), Platform: platformtest.Start(opts.Platform)}
	t.Cleanup(s.Platform.Close)
	s.Env = append(tftest.IsolatedEnv(),
		"HOME="+home,
		"TMPDIR="+home,
		"STATEMILL_DATA_DIR="+s.Dir,
		"STATEMILL_ADMIN_TOKEN="+AdminToken,
		"STATEMILL_LISTEN=127.0.0.1:0",
		"STATEMILL_LOG_FORMAT=json",
		"TFE_ADDRESS="+s.Platform.URL,
		"TFE_TOKEN="+platformtest.Token,
	)
	if opts.Platform.TLS {
		s.Env = append(s.Env, "SSL_CERT_FILE="+s.File(s.Platform.CertPEM()))
	}
	if opts.Encrypted {
		s.Env = append(s.Env, "STATEMILL_KEY_FILE="+s.File([]byte(s.CLI("keygen"))))
	}
	s.Env = append(s.Env, opts.Env...)
	return s
}

// Run starts a stack, which ends with the test.
func Run(t testing.TB, opts Options) *Stack {
	t.Helper()
	s := New(t, opts)
	if !opts.Split {
		s.Ingest = s.Start("statemill", "serve")
		s.Render, s.Publish, s.Index = s.Ingest, s.Ingest, s.Ingest
		return s
	}
	if opts.Clustered {
		s.Env = append(s.Env, "STATEMILL_NATS_URL="+natsCluster(t), "STATEMILL_NATS_REPLICAS=3")
	} else {
		s.NATS = NATS(t, "listen: 127.0.0.1:-1")
		s.Env = append(s.Env, "STATEMILL_NATS_URL=nats://"+s.NATS.Address)
	}
	if opts.Indexed {
		s.Index = s.Start("index")
		s.Env = append(s.Env, "STATEMILL_INDEX_URL="+s.Index.Address)
	}
	s.Ingest, s.Render, s.Publish = s.Start("ingest"), s.Start("render"), s.Start("publish")
	return s
}

var (
	// Listening matches the line in which a statemill server gives its URL.
	Listening     = regexp.MustCompile(`listening.*"url": ?"([^"]+)"`)
	natsListening = regexp.MustCompile(`(?s)Listening for client connections on (\S+).*Server is ready`)
)

// Start runs one more of statemill's servers. Its Address is a URL, which a restart keeps.
func (s *Stack) Start(program string, args ...string) *Process {
	s.t.Helper()
	p := Start(s.t, s.binary(program), Listening, slices.Clone(s.Env), args...)
	_, hostPort, _ := strings.Cut(p.Address, "://")
	p.Env = append(p.Env, "STATEMILL_LISTEN="+hostPort)
	return p
}

func (s *Stack) binary(name string) string {
	if s.bin == "" {
		return Binary(s.t, name)
	}
	return filepath.Join(s.bin, name)
}

// natsCluster starts three servers, and returns their URLs.
func natsCluster(t testing.TB) string {
	t.Helper()
	ports := FreePorts(t, 3)
	var urls []string
	for n, port := range ports {
		server := NATS(t, fmt.Sprintf(`server_name: nats-%d, listen: "127.0.0.1:-1"
			cluster { name: test, listen: "127.0.0.1:%d", routes: ["nats://127.0.0.1:%d", "nats://127.0.0.1:%d"] }`, n, port, ports[(n+1)%3], ports[(n+2)%3]))
		urls = append(urls, "nats://"+server.Address)
	}
	return strings.Join(urls, ",")
}

// NATS starts a nats-server with synced writes, and the given lines of configuration.
func NATS(t testing.TB, config string) *Process {
	t.Helper()
	dir := t.TempDir()
	path := filepath.Join(dir, "nats.conf")
	Must(t, os.WriteFile(path, fmt.Appendf(nil, "%s\njetstream { store_dir: %q, sync_interval: always, max_file_store: 1T }\n", config, dir), 0o600))
	return Start(t, Binary(t, "nats-server"), natsListening, []string{}, "--config", path)
}

// At returns the same stack, with its requests going to another of its servers.
func (s *Stack) At(server *Process) *Stack {
	other := *s
	other.Ingest = server
	return &other
}

// URL is the API's address.
func (s *Stack) URL() string { return s.Ingest.Address }

// Client returns a client with the admin token.
func (s *Stack) Client() *client.Client {
	client, err := client.New(s.URL(), AdminToken)
	Must(s.t, err)
	return client
}

// Command prepares a call of the CLI, through the server if there is one.
func (s *Stack) Command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), s.binary("statemill"), args...)
	cmd.Env = slices.Clone(s.Env)
	if s.Ingest != nil {
		cmd.Env = append(cmd.Env, "STATEMILL_SERVER="+s.URL(), "STATEMILL_TOKEN="+AdminToken)
	}
	return cmd
}

// Result is a command's output and exit code.
type Result struct {
	Out, Err string
	Code     int
}

// Expect fails the test unless the command ended with a code, and printed a text on either stream.
func (r Result) Expect(t testing.TB, code int, text string) {
	t.Helper()
	if r.Code != code || !strings.Contains(r.Out+r.Err, text) {
		t.Errorf("got exit %d and\n%.2000s%s\nwant exit %d and %q", r.Code, r.Out, r.Err, code, text)
	}
}

// Capture runs a command to its end.
func Capture(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		Must(t, err)
	}
	return Result{Out: stdout.String(), Err: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Try runs the CLI.
func (s *Stack) Try(args ...string) Result {
	s.t.Helper()
	return Capture(s.t, s.Command(args...))
}

// CLI is Try for a call that must succeed, and returns its standard output.
func (s *Stack) CLI(args ...string) string {
	s.t.Helper()
	result := s.Try(args...)
	if result.Code != 0 {
		s.t.Fatalf("statemill %s: exit %d\n%s", strings.Join(args, " "), result.Code, result.Err)
	}
	return result.Out
}

// CacheFleetSchemas caches the schemas that package fleet's states need.
func (s *Stack) CacheFleetSchemas() {
	s.t.Helper()
	s.CLI("schemas", "import", s.File(fleet.Schemas()), "--pin", fleet.Provider+"="+fleet.Version)
}

// File writes data to a new file, and returns its path.
func (s *Stack) File(data []byte) string {
	path := filepath.Join(s.t.TempDir(), "file")
	Must(s.t, os.WriteFile(path, data, 0o600))
	return path
}

// Push sends a persist event.
func (s *Stack) Push(workspace string, state []byte) api.Written {
	s.t.Helper()
	written, err := s.Client().Persist(s.t.Context(), events.Persist{Workspace: Workspace(s.t, workspace), State: state})
	Must(s.t, err)
	return written
}

// Versions lists a workspace's versions, newest first.
func (s *Stack) Versions(workspace string) []api.Version {
	s.t.Helper()
	versions, err := iters.Collect(s.Client().Versions(s.t.Context(), Workspace(s.t, workspace)))
	Must(s.t, err)
	return versions
}

// Await waits until a version, which may be api.Latest, meets a condition, and returns it.
func (s *Stack) Await(workspace, id string, holds func(api.Version) bool) (v api.Version) {
	s.t.Helper()
	client := s.Client()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%s@%s was last seen as %+v", workspace, id, v)
		}
	}()
	ledgertest.Eventually(s.t, workspace+"@"+id+" meets the condition", func() bool {
		var err error
		v, err = client.Version(s.t.Context(), Workspace(s.t, workspace), id)
		return err == nil && holds(v)
	})
	return v
}

// AwaitIndex waits until the index has caught up.
func (s *Stack) AwaitIndex() {
	s.t.Helper()
	ledgertest.Eventually(s.t, "the index has caught up", func() bool {
		status, err := s.Client().Status(s.t.Context())
		return err == nil && status.Index.State == api.IndexCurrent
	})
}

// Rendered is a condition for Await: the render has ended, with or without JSON state.
func Rendered(v api.Version) bool { return v.Render.Status != api.RenderPending }

// Published is a condition for Await: the platform has the version.
func Published(v api.Version) bool { return v.Publish.Status == api.Published }

// UseBackend gives a project the http backend, on a server's URL.
func UseBackend(project *tftest.Project, url, workspace string) {
	project.Env = append(project.Env, "TF_HTTP_PASSWORD="+AdminToken)
	project.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "http" {
    address        = %[1]q
    lock_address   = %[1]q
    unlock_address = %[1]q
    username       = "statemill"
  }
}
`, url+"/v1/workspaces/"+workspace+"/state"))
}

// Workspace parses org/name.
func Workspace(t testing.TB, name string) events.Workspace {
	t.Helper()
	ws, err := events.ParseWorkspace(name)
	Must(t, err)
	return ws
}

// Must fails the test on an error.
var Must = ledgertest.Must
