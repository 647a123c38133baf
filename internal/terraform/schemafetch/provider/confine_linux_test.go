package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sys/unix"
)

// targets are what a test has made for a provider to try.
type targets struct {
	Data, TCP, UDP, Stream, Abstract, Datagram string
	Parent, InheritedFD                        int
}

func read(path string) error {
	_, err := os.ReadFile(path)
	return err
}

func dial(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	return conn.Close()
}

// attempts must each fail when confined, and succeed otherwise.
func (x targets) attempts() map[string]func() error {
	state, proc := filepath.Join(x.Data, "state"), fmt.Sprint("/proc/", x.Parent)
	open := func(flags int) error {
		_, err := unix.Open(filepath.Join(x.Data, "scratch"), flags, 0)
		return err
	}
	return map[string]func() error{
		"read the data folder":   func() error { return read(state) },
		"list the data folder":   func() error { _, err := os.ReadDir(x.Data); return err },
		"read through a link":    func() error { return read(filepath.Join(filepath.Dir(os.Args[0]), "link")) },
		"read an inherited file": func() error { return readsSecret(x.InheritedFD) },
		"write outside":          func() error { return os.WriteFile(filepath.Join(x.Data, "new"), nil, 0o600) },
		"write its package":      func() error { return os.WriteFile(filepath.Join(filepath.Dir(os.Args[0]), "new"), nil, 0o600) },
		"remove a file":          func() error { return os.Remove(filepath.Join(x.Data, "spare")) },
		"truncate a file":        func() error { return os.Truncate(filepath.Join(x.Data, "scratch"), 0) },
		"open to truncate":       func() error { return open(unix.O_RDONLY | unix.O_TRUNC) },
		"open with no access":    func() error { return open(unix.O_ACCMODE) },
		"change a mode":          func() error { return os.Chmod(state, 0o600) },
		"change a time":          func() error { return os.Chtimes(state, time.Now(), time.Now()) },
		"make a link":            func() error { return os.Symlink(x.Stream, "socket") },
		"connect by TCP":         func() error { return dial("tcp", x.TCP) },
		"connect by UDP":         func() error { return dial("udp", x.UDP) },
		"listen on TCP":          func() error { _, err := net.Listen("tcp", "127.0.0.1:0"); return err },
		"connect by path":        func() error { return dial("unix", x.Stream) },
		"connect by name":        func() error { return dial("unix", x.Abstract) },
		"send a datagram": func() error {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
			if err != nil {
				return err
			}
			return unix.Sendto(pair[0], []byte("x"), 0, &unix.SockaddrUnix{Name: x.Datagram})
		},
		"signal its parent":  func() error { return unix.Kill(x.Parent, unix.SIGUSR1) },
		"signal a thread":    func() error { return unix.Tgkill(x.Parent, x.Parent, unix.SIGUSR1) },
		"aim SIGIO":          func() error { _, err := unix.FcntlInt(0, unix.F_SETOWN, x.Parent); return err },
		"get a pidfd":        func() error { _, err := unix.PidfdOpen(x.Parent, 0); return err },
		"reach its limits":   func() error { return unix.Prlimit(x.Parent, unix.RLIMIT_CPU, nil, new(unix.Rlimit)) },
		"read its variables": func() error { return read(proc + "/environ") },
		"read its arguments": func() error { return read(proc + "/cmdline") },
		"see its open files": func() error { _, err := os.Readlink(proc + "/fd/0"); return err },
		"leave its group":    func() error { _, err := unix.Setsid(); return err },
		// The kernel checks the right to trace before it finds that the address is not mapped.
		"read its memory": func() error {
			local := unix.Iovec{Base: new(byte)}
			local.SetLen(1)
			if _, err := unix.ProcessVMReadv(x.Parent, []unix.Iovec{local}, []unix.RemoteIovec{{Base: 1, Len: 1}}, 0); !errors.Is(err, unix.EFAULT) {
				return err
			}
			return nil
		},
	}
}

func readsSecret(fd int) error {
	text := make([]byte, len("secret"))
	if _, err := unix.Pread(fd, text, 0); string(text) != "secret" {
		return fmt.Errorf("read %q: %w", text, err)
	}
	return nil
}

// init makes the test binary, when run as `BINARY try TARGETS`, print the attempts that succeed.
func init() {
	if len(os.Args) != 3 || os.Args[1] != "try" {
		return
	}
	var x targets
	if err := errors.Join(json.Unmarshal([]byte(os.Args[2]), &x), os.WriteFile("own", nil, 0o600), read("own"), read(os.Args[0])); err != nil {
		panic(err)
	}
	var succeeded []string
	for name, attempt := range x.attempts() {
		if attempt() == nil {
			succeeded = append(succeeded, name)
		}
	}
	slices.Sort(succeeded)
	fmt.Fprintf(os.Stderr, "succeeded: %q\n", succeeded)
	os.Exit(1)
}

func newTargets(t *testing.T) targets {
	x := targets{Data: t.TempDir(), Parent: os.Getpid()}
	for _, name := range []string{"state", "scratch", "spare"} {
		must(t, os.WriteFile(filepath.Join(x.Data, name), []byte("secret"), 0o600))
	}
	listen := func(network, address string) string {
		l, err := net.Listen(network, address)
		must(t, err)
		t.Cleanup(func() { _ = l.Close() })
		return l.Addr().String()
	}
	listenPacket := func(network, address string) string {
		l, err := net.ListenPacket(network, address)
		must(t, err)
		t.Cleanup(func() { _ = l.Close() })
		return l.LocalAddr().String()
	}
	x.TCP, x.Stream, x.Abstract = listen("tcp", "127.0.0.1:0"), listen("unix", x.Data+"/s"), listen("unix", "@"+x.Data)
	x.UDP, x.Datagram = listenPacket("udp", "127.0.0.1:0"), listenPacket("unixgram", x.Data+"/d")

	state, err := os.Open(filepath.Join(x.Data, "state"))
	must(t, err)
	defer state.Close()
	x.InheritedFD, err = unix.FcntlInt(state.Fd(), unix.F_DUPFD, 100) // The copy stays open across exec.
	must(t, err)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGUSR1)
	// Where Yama is on, a child may trace its parent only if the parent agrees. Elsewhere these calls fail.
	_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(x.Parent), 0, 0, 0)
	t.Cleanup(func() {
		signal.Stop(signals)
		_, _ = unix.Close(x.InheritedFD), unix.Prctl(unix.PR_SET_PTRACER, 0, 0, 0, 0)
	})
	return x
}

func needConfinement(t *testing.T) {
	t.Helper()
	if err := CheckConfinement(); errors.Is(err, ErrNoConfinement) {
		t.Skip(err)
	}
}

func TestAProviderIsConfined(t *testing.T) {
	needConfinement(t)
	x := newTargets(t)
	encoded, err := json.Marshal(x)
	must(t, err)
	// The package is inside the data folder, and has a link to the state.
	program := scriptIn(t, filepath.Join(x.Data, "package"), fmt.Sprintf(`exec "${0%%/*}/binary" try '%s'`, encoded))
	must(t, os.Symlink("../state", filepath.Join(program.Dir, "link")))

	if _, err := Read(t.Context(), program, address, time.Hour); err == nil || !strings.HasSuffix(err.Error(), "succeeded: []") {
		t.Errorf("confined, got %v", err)
	}
	direct := exec.Command(program.Executable)
	direct.Dir = t.TempDir()
	got, _ := direct.CombinedOutput()
	if want := fmt.Sprintf("succeeded: %q\n", slices.Sorted(maps.Keys(x.attempts()))); string(got) != want {
		t.Errorf("run directly, got\n%swant\n%s", got, want)
	}
}

func TestAProviderCannotSendStatemillToAnotherSocket(t *testing.T) {
	needConfinement(t)
	x := newTargets(t)
	for _, socket := range []string{"tcp|" + x.TCP, "unix|" + x.Stream, "unix|" + x.Abstract, "unix|$HOME/../../../.." + x.Stream} {
		_, err := Read(t.Context(), script(t, fmt.Sprintf(`echo "1|6|%s|grpc"; serve hang`, socket)), address, time.Minute)
		if err == nil || !strings.Contains(err.Error(), "outside its own folder") {
			t.Errorf("%s: got %v", socket, err)
		}
	}
}

// onSystemWithout runs do on a thread, which is then discarded, where a system call fails.
func onSystemWithout(t *testing.T, call string, errno unix.Errno, do func()) {
	t.Helper()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := errors.Join(seccomp.SetNoNewPrivs(),
			loadFilter(seccomp.ActionAllow, seccomp.SyscallGroup{Action: seccomp.ActionErrno | seccomp.Action(errno), Names: []string{call}}))
		if err == nil {
			do()
		}
		result <- err
	}()
	must(t, <-result)
}

func TestAProviderDoesNotRunIfConfiningItFails(t *testing.T) {
	needConfinement(t)
	for _, call := range []string{"landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self", "close_range", "capset", "seccomp"} {
		program := script(t, "serve v6")
		// EINVAL is also how a kernel that has seccomp answers the test for it.
		onSystemWithout(t, call, unix.EINVAL, func() {
			if _, err := Read(t.Context(), program, address, time.Hour); err == nil || !strings.HasPrefix(err.Error(), "cannot start the provider") {
				t.Errorf("with %s failing, got %v", call, err)
			}
		})
	}
}

func TestAProviderRunsOnAKernelWithoutLandlock(t *testing.T) {
	needConfinement(t)
	program := script(t, "serve v6")
	onSystemWithout(t, "landlock_create_ruleset", unix.ENOSYS, func() {
		if err := CheckConfinement(); !errors.Is(err, ErrNoConfinement) {
			t.Errorf("CheckConfinement returned %v", err)
		}
		if _, err := Read(t.Context(), program, address, time.Hour); err != nil {
			t.Error(err)
		}
	})
}
