//go:build unix

package provider

import (
	"os"
	"path/filepath"
	"syscall"
)

func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // It fails only if they have all ended.
}

// socketRoot is where the private folder goes. The provider's socket lies in it, and a socket's
// whole path may have about 100 bytes.
func socketRoot() string {
	if dir := os.TempDir(); len(dir) <= 60 && filepath.IsAbs(dir) {
		return dir
	}
	return "/tmp"
}
