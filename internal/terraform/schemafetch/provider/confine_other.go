//go:build !linux

package provider

import (
	"fmt"
	"os/exec"
	"runtime"
)

// CheckConfinement returns an error that matches ErrNoConfinement, since only Linux can confine a provider.
func CheckConfinement() error {
	return fmt.Errorf("%w: that needs Linux, and this is %s", ErrNoConfinement, runtime.GOOS)
}

func startConfined(*exec.Cmd, string) error { return CheckConfinement() }
