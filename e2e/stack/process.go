package stack

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/statemill/statemill/e2e/tftest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// builds holds, for each package, a function that builds it on the first call.
var builds sync.Map

// Build returns the path of a freshly built program, such as ./examples/demo.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(tftest.Root(), "bin", "test", filepath.Base(strings.TrimSuffix(pkg, "/v2")))
	once, _ := builds.LoadOrStore(pkg, sync.OnceValue(func() error { return build(pkg, path) }))
	Must(t, once.(func() error)())
	return path
}

// build leaves the program in place, so that the go command links it again only after a change.
func build(pkg, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	// Several packages' tests run at once. The first builds, and the rest find it done.
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	// The tags are the Makefile's, so that what was compiled for the tests is used again. No program's dependency has the tag e2e.
	cmd := exec.Command("go", "build", "-tags", "disable_grpc_modules,e2e", "-buildvcs=false", "-ldflags", "-s -w", "-o", path, pkg)
	cmd.Dir = tftest.Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", pkg, err, out)
	}
	return nil
}

// Binary returns the path of nats-server, of statemill, or of a link to it that has a stage's name, as in a release.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if name == "nats-server" {
		return Build(t, "github.com/nats-io/nats-server/v2")
	}
	path := filepath.Join(filepath.Dir(Build(t, "./cmd/statemill")), name)
	if err := os.Symlink("statemill", path); !errors.Is(err, fs.ErrExist) {
		Must(t, err)
	}
	return path
}

// Process is a server that a test started. It is killed when the test ends, and the end of its log
// is shown if the test failed.
type Process struct {
	// Address is what the pattern given to Start captured.
	Address string
	// Args and Env are used again by Restart.
	Args, Env []string

	t       testing.TB
	path    string
	ready   *regexp.Regexp
	log     *os.File
	cmd     *exec.Cmd
	stopped chan struct{}
}

// Start runs a program, and returns once its output matches ready, whose first group is its address.
func Start(t testing.TB, path string, ready *regexp.Regexp, env []string, args ...string) *Process {
	t.Helper()
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	Must(t, err)
	p := &Process{t: t, path: path, ready: ready, log: logFile, Env: env, Args: args}
	t.Cleanup(func() {
		defer logFile.Close()
		p.Kill()
		if log := p.Log(); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", filepath.Base(path), log[max(0, len(log)-6000):])
		}
	})
	p.Restart()
	return p
}

// Restart kills the process if it is running, and starts it again.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	from := len(p.Log())
	cmd, stopped := exec.Command(p.path, p.Args...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = p.Env, p.log, p.log
	Must(p.t, cmd.Start())
	p.cmd, p.stopped = cmd, stopped
	go func() {
		defer close(stopped)
		_ = cmd.Wait() // Stop reads the outcome.
	}()
	ledgertest.Eventually(p.t, filepath.Base(p.path)+" listens", func() bool {
		running := p.Running()
		match := p.ready.FindStringSubmatch(p.Log()[from:])
		if match == nil && !running {
			p.t.Fatalf("%s exited before it was ready: %v", filepath.Base(p.path), cmd.ProcessState)
		}
		if match != nil {
			p.Address = match[1]
		}
		return match != nil
	})
}

// Running reports whether the process is still running.
func (p *Process) Running() bool {
	select {
	case <-p.stopped:
		return false
	default:
		return p.cmd != nil
	}
}

// Signal sends a signal, if the process is running.
func (p *Process) Signal(signal os.Signal) {
	if p.Running() {
		_ = p.cmd.Process.Signal(signal) // It fails only if the process has just ended.
	}
}

// Kill ends the process with no chance to clean up.
func (p *Process) Kill() {
	if p.Running() {
		p.Signal(os.Kill)
		<-p.stopped
	}
}

// Stop sends SIGTERM, and fails the test unless the process then exits with 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	ledgertest.Eventually(p.t, filepath.Base(p.path)+" exits", func() bool { return !p.Running() })
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%s after SIGTERM: %v", filepath.Base(p.path), p.cmd.ProcessState)
	}
}

// Log returns all that the process has printed, across restarts.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log.Name())
	Must(p.t, err)
	return string(text)
}

// PeakMiB returns the running process's largest resident size so far. It needs Linux.
func (p *Process) PeakMiB() float64 {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	Must(p.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(peak, &kib)
	Must(p.t, err)
	return kib / 1024
}

// CPU returns the processor time of a process that has ended.
func (p *Process) CPU() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// FreePorts returns ports on loopback, for a server that cannot choose its own. They lie below the range
// that the system hands out, so that no connection and no server that does choose takes one meanwhile.
// They lie above the ports that the frozen data folders refer to.
func FreePorts(t testing.TB, n int) (ports []int) {
	const first, end = 22000, 32768
	for len(ports) < n {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first+rand.IntN(end-first)))
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		Must(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}
