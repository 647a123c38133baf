package provider

import "syscall"

// newProcessGroup also ends the provider if statemill itself is killed.
func newProcessGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
