//go:build unix

package provider

import (
	"os"
	"path/filepath"
	"syscall"
)

func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // It fails only if every process in the group has ended.
}

// socketRoot returns the parent of the provider's private folder. It must be short, because that
// folder holds a socket, whose whole path is limited to about 100 bytes.
func socketRoot() string {
	if dir := filepath.Clean(os.TempDir()); len(dir) <= 60 && filepath.IsAbs(dir) {
		return dir
	}
	return "/tmp"
}
