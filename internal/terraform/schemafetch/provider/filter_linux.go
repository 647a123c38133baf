package provider

import (
	"os"
	"slices"
	"strings"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// allowedCalls is what a program needs to start, use its files and answer on a socket. Among what it leaves out:
//   - connect, since a provider only listens, and io_uring, which would get around this filter;
//   - ptrace, pidfds and all else that acts on another process;
//   - chmod, chown, utimes, truncate, locks and extended attributes, which Landlock does not always cover;
//   - links, which could lead statemill to another program's socket;
//   - setsid and setpgid, so that killing the group kills every child.
const allowedCalls = `
	read readv pread64 preadv write writev pwrite64 pwritev lseek sendfile splice copy_file_range fsync fdatasync ftruncate fadvise64
	open openat close close_range dup dup2 dup3 pipe pipe2 fcntl ioctl memfd_create
	stat lstat fstat newfstatat fstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64
	getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
	brk mmap munmap mremap mprotect madvise mincore msync membarrier
	clone fork vfork execve exit exit_group wait4 waitid arch_prctl set_tid_address set_robust_list rseq futex sched_yield sched_getaffinity
	rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack restart_syscall kill tgkill pause
	getpid getppid gettid getpgrp getuid geteuid getgid getegid getresuid getresgid getgroups getrlimit prlimit64 getrusage uname sysinfo getcpu getrandom
	time times gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm setitimer
	timer_create timer_settime timer_delete timerfd_create timerfd_settime
	poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd eventfd2
	socket socketpair bind listen accept accept4 shutdown getsockname getpeername getsockopt setsockopt sendto sendmsg recvfrom recvmsg`

// refusedArguments has, for some allowed calls, the cases in which they are refused.
func refusedArguments() map[string][]seccomp.ArgumentConditions {
	type cases = []seccomp.ArgumentConditions
	// A datagram socket could send to another program without connecting.
	const stream, closeOnExec, nonblock = unix.SOCK_STREAM, unix.SOCK_CLOEXEC, unix.SOCK_NONBLOCK
	sockets := cases{noneOf(0, unix.AF_UNIX), noneOf(1, stream, stream|closeOnExec, stream|nonblock, stream|closeOnExec|nonblock)}
	// Before Linux 6.2, Landlock does not stop these ways of opening a file from truncating it.
	opens := func(flags uint32) cases {
		return cases{
			{anyBit(flags, unix.O_TRUNC), {Argument: flags, Operation: seccomp.BitsNotSet, Value: unix.O_ACCMODE}},
			{anyBit(flags, unix.O_WRONLY), anyBit(flags, unix.O_RDWR)},
		}
	}
	self := uint64(os.Getpid())
	return map[string]cases{
		"socket": sockets, "socketpair": sockets, "open": opens(1), "openat": opens(2),
		"kill": {noneOf(0, self)}, "tgkill": {noneOf(0, self)}, "prlimit64": {noneOf(0, 0, self)},
		"clone": {{anyBit(0, unix.CLONE_NEWUSER|unix.CLONE_PARENT)}},
		// Other commands of these two can have the kernel signal any process.
		"fcntl": {noneOf(1, unix.F_DUPFD, unix.F_DUPFD_CLOEXEC, unix.F_GETFD, unix.F_SETFD, unix.F_GETFL, unix.F_SETFL)},
		"ioctl": {noneOf(1, unix.TCGETS, unix.TIOCINQ, fionbio, fioclex)},
	}
}

// Package unix lacks these two commands of ioctl.
const fionbio, fioclex = 0x5421, 0x5451

func noneOf(argument uint32, values ...uint64) (all seccomp.ArgumentConditions) {
	for _, value := range values {
		all = append(all, seccomp.Condition{Argument: argument, Operation: seccomp.NotEqual, Value: value})
	}
	return all
}

func anyBit(argument uint32, bits uint64) seccomp.Condition {
	return seccomp.Condition{Argument: argument, Operation: seccomp.BitsSet, Value: bits}
}

// filterSystemCalls restricts the calling thread. A call must pass every filter that it loads.
func filterSystemCalls() error {
	native, err := arch.GetInfo("")
	if err != nil {
		return err
	}
	isForeign := func(name string) bool {
		_, found := native.SyscallNames[name]
		return !found
	}
	// Each call has a filter of its own. Within one, the library would take an argument that it has
	// just tested for the number of the call, when it goes on to the next.
	for name, cases := range refusedArguments() {
		if isForeign(name) {
			continue
		}
		refused := seccomp.SyscallGroup{Action: seccomp.ActionErrno}
		for _, conditions := range cases {
			refused.NamesWithCondtions = append(refused.NamesWithCondtions, seccomp.NameWithConditions{Name: name, Conditions: conditions})
		}
		if err := loadFilter(seccomp.ActionAllow, refused); err != nil {
			return err
		}
	}
	// This one is last, since it forbids loading more. It also refuses the calls of any other architecture.
	return loadFilter(seccomp.ActionErrno,
		seccomp.SyscallGroup{Action: seccomp.ActionAllow, Names: slices.DeleteFunc(strings.Fields(allowedCalls), isForeign)},
		// A filter cannot read clone3's flags. This answer makes a C library use clone.
		seccomp.SyscallGroup{Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS), Names: []string{"clone3"}})
}

func loadFilter(otherwise seccomp.Action, groups ...seccomp.SyscallGroup) error {
	return seccomp.LoadFilter(seccomp.Filter{Policy: seccomp.Policy{DefaultAction: otherwise, Syscalls: groups}})
}
