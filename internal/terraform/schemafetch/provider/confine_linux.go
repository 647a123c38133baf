package provider

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

// Go cannot run code between fork and exec. So this program starts a copy of itself, the launcher,
// which confines itself and then becomes the provider.
const (
	launcherName = "statemill: confine a provider"
	// The launcher inherits the Landlock ruleset, and a pipe on which it says why it failed.
	rulesetFD, failureFD = 3, 4
)

// init makes a launcher of every program that can run a provider, under any name, and of test binaries too.
// It runs on the main thread, which is the one that has the parent-death signal.
func init() {
	if len(os.Args) == 2 && os.Args[0] == launcherName {
		fmt.Fprint(os.NewFile(failureFD, "failure"), launch(os.Args[1]))
		os.Exit(1)
	}
}

// CheckConfinement returns nil if providers run confined here. If the system lacks the means, the
// error matches ErrNoConfinement. After any other error, no provider runs.
func CheckConfinement() error {
	_, err := ll.LandlockGetABIVersion()
	switch {
	case runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64":
		return fmt.Errorf("%w: that needs amd64 or arm64", ErrNoConfinement)
	// A container runtime that predates Landlock answers EPERM.
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w: that needs Linux 5.13 or later, with Landlock enabled", ErrNoConfinement)
	case err != nil:
		return fmt.Errorf("asking the kernel about Landlock: %w", err)
	case !seccomp.Supported():
		return fmt.Errorf("%w: that needs seccomp", ErrNoConfinement)
	}
	return nil
}

// startConfined starts a provider that can write only cmd.Dir. If it fails, the provider has not run.
func startConfined(cmd *exec.Cmd, packageDir string) error {
	executable := cmd.Path
	ruleset, err := newRuleset(executable, packageDir, cmd.Dir)
	if err != nil {
		return err
	}
	defer ruleset.Close()
	failure, failureWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer failure.Close()
	// This path still works after an upgrade has replaced the program's file.
	cmd.Path, cmd.Args, cmd.ExtraFiles = "/proc/self/exe", []string{launcherName, executable}, []*os.File{ruleset, failureWriter}
	err = cmd.Start()
	_ = failureWriter.Close()
	if err != nil {
		return err
	}
	// A successful exec closes the pipe with nothing in it.
	reason, err := io.ReadAll(failure)
	if err == nil && len(reason) == 0 {
		return nil
	}
	killGroup(cmd.Process)
	_ = cmd.Wait() // The reason says more than the exit status.
	return cmp.Or(err, errors.New(string(reason)))
}

// newRuleset lists all the files that a provider may open. A rule follows links in its own path, but a link
// beneath it gives no access to its target. The system call filter makes up for what an older Landlock lacks.
func newRuleset(executable, packageDir, privateDir string) (*os.File, error) {
	rules := []landlock.Rule{
		landlock.ROFiles(executable),
		landlock.RWDirs(privateDir),
		landlock.RODirs("/lib", "/lib64", "/usr/lib", "/usr/lib64").IgnoreIfMissing(),
		// A package may start its program from a shell script.
		landlock.ROFiles("/etc/ld.so.cache", "/dev/urandom", "/bin/sh").IgnoreIfMissing(),
		landlock.RWFiles(os.DevNull),
	}
	if packageDir != "" {
		rules = append(rules, landlock.RODirs(packageDir))
	}
	fd, _, err := landlock.V11.BestEffort().NewRulesetFD(rules...)
	if err != nil {
		return nil, err
	}
	if fd < 0 {
		return nil, errors.New("confining it: Landlock would restrict nothing")
	}
	return os.NewFile(uintptr(fd), "ruleset"), nil
}

// launch returns only if it fails. It confines only its own thread, because exec ends the others.
func launch(executable string) error {
	for _, step := range []struct {
		name string
		run  func() error
	}{
		// statemill may itself have inherited open files.
		{"closing files", func() error { return unix.CloseRange(rulesetFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) }},
		// This also keeps exec from giving root its capabilities back.
		{"no_new_privs", seccomp.SetNoNewPrivs},
		{"dropping capabilities", dropCapabilities},
		{"Landlock", func() error { return ll.LandlockRestrictSelf(rulesetFD, 0) }},
		{"seccomp", filterSystemCalls},
	} {
		if err := step.run(); err != nil {
			return fmt.Errorf("confining it: %s: %w", step.name, err)
		}
	}
	return fmt.Errorf("%s: %w", executable, syscall.Exec(executable, []string{executable}, os.Environ()))
}

// dropCapabilities keeps only what lets root run a package in another user's folder. Landlock still applies to that.
func dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	kept := sets[0].Effective & (1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH)
	sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	return unix.Capset(&header, &sets[0])
}
