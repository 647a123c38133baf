package provider

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-plugin"
)

// process is go-plugin's runner for one provider. The default runner would pass on our standard
// input, and would kill the provider but not the provider's children.
type process struct {
	ctx          context.Context
	program      Program
	dir          string
	handshakeEnv []string

	// cmd is set once the provider has started.
	cmd         *exec.Cmd
	confined    bool
	out, errOut io.ReadCloser
	stderr      prefixBuffer
	killOnce    sync.Once
}

func (p *process) Start(context.Context) error {
	executable, err := filepath.Abs(p.program.Executable)
	if err != nil {
		return err
	}
	if err = CheckConfinement(); err != nil && !errors.Is(err, ErrNoConfinement) {
		return err
	}
	p.confined = err == nil
	cmd := exec.Command(executable)
	cmd.Dir, cmd.SysProcAttr = p.dir, newProcessGroup()
	cmd.Env = append(p.handshakeEnv, plugin.EnvUnixSocketDir+"="+p.dir)
	for _, name := range []string{"HOME", "TMPDIR", "USERPROFILE", "TMP"} {
		cmd.Env = append(cmd.Env, name+"="+p.dir)
	}
	if p.out, err = cmd.StdoutPipe(); err != nil {
		return err
	}
	if p.errOut, err = cmd.StderrPipe(); err != nil {
		return err
	}
	if p.confined {
		err = startConfined(cmd, p.program.Dir)
	} else {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	p.cmd = cmd
	context.AfterFunc(p.ctx, p.kill)
	return nil
}

// kill ends the provider and its children without warning, since a provider has nothing to save.
func (p *process) kill() {
	if p.cmd == nil {
		return
	}
	p.killOnce.Do(func() {
		killGroup(p.cmd.Process)
		// The delay lets the pipes be drained. Closing them stops a child that left the group from holding them open.
		time.AfterFunc(time.Second, func() { _, _ = p.out.Close(), p.errOut.Close() })
	})
}

func (p *process) Kill(context.Context) error {
	p.kill()
	return nil
}

func (p *process) ID() string {
	if p.cmd == nil {
		return ""
	}
	return strconv.Itoa(p.cmd.Process.Pid)
}

func (p *process) Wait(context.Context) error      { return p.cmd.Wait() }
func (p *process) Name() string                    { return p.program.Executable }
func (p *process) Stdout() io.ReadCloser           { return p.out }
func (p *process) Stderr() io.ReadCloser           { return p.errOut }
func (p *process) Diagnose(context.Context) string { return "" }

// PluginToHost keeps a confined provider from having statemill connect where the provider itself cannot.
func (p *process) PluginToHost(network, address string) (string, string, error) {
	if p.confined && (network != "unix" || address != filepath.Join(p.dir, filepath.Base(address))) {
		return "", "", fmt.Errorf("it named the socket %.100q, which is outside its own folder", address)
	}
	return network, address, nil
}

func (p *process) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

// prefixBuffer keeps the start of a stream. That is where a crash gives its cause.
type prefixBuffer struct{ text []byte }

func (b *prefixBuffer) Write(p []byte) (int, error) {
	const limit = 64 << 10
	b.text = append(b.text, p[:min(len(p), limit-len(b.text))]...)
	return len(p), nil
}

// stderrSuffix returns text to append to an error: the first lines of the provider's standard
// error, without its structured log. The provider must have ended.
func (p *process) stderrSuffix() string {
	var lines []string
	for line := range bytes.Lines(p.stderr.text) {
		if line = bytes.TrimSpace(line); len(line) > 0 && line[0] != '{' && len(lines) < 3 {
			lines = append(lines, fmt.Sprintf("%.200s", line))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return ". It said:\n  " + strings.Join(lines, "\n  ")
}
