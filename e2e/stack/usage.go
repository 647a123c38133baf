package stack

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// PeakMiB returns the running process's largest resident size so far. It needs Linux.
func (p *Process) PeakMiB() float64 {
	p.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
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
