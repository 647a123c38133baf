package provider

import (
	"os"
	"syscall"
)

func newProcessGroup() *syscall.SysProcAttr { return nil }

// killGroup reaches only the provider itself.
func killGroup(leader *os.Process) {
	_ = leader.Kill() // It fails only if the provider has ended.
}

func socketRoot() string { return os.TempDir() }
