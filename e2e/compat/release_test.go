//go:build e2e

// Package compat_test checks that a program written against a released commit keeps working, and
// that a running installation of that commit can be upgraded. It needs the repository's history.
package compat_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/e2e/tftest"
)

// releasedCommits lists every release. Each test runs against each of them.
var releasedCommits = []string{
	stack.FirstRelease,
}

// build is one commit's source, and the programs made from it.
type build struct{ source, bin string }

func (b build) program(name string) string { return filepath.Join(b.bin, name) }

// releases holds a function for each released commit, which builds it on the first call.
var releases = map[string]func() (build, error){}

func TestMain(m *testing.M) {
	sources, err := os.MkdirTemp("", "statemill-releases-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(sources)
	for _, commit := range releasedCommits {
		releases[commit] = sync.OnceValues(func() (b build, err error) {
			b.source = filepath.Join(sources, commit)
			b.bin, err = stack.BuildCommit(commit, b.source)
			return b, err
		})
	}
	m.Run()
}

// forEachRelease runs a test with each release and the working tree.
func forEachRelease(t *testing.T, test func(t *testing.T, released, current build)) {
	t.Helper()
	for _, commit := range releasedCommits {
		t.Run(commit[:7], func(t *testing.T) {
			t.Parallel()
			released, err := releases[commit]()
			stack.Must(t, err)
			test(t, released, build{source: tftest.Root(), bin: filepath.Dir(stack.Binary(t, "statemill"))})
		})
	}
}

// runCLI runs this build's CLI against a stack.
func (b build) runCLI(t *testing.T, s *stack.Stack, args ...string) stack.Result {
	t.Helper()
	cmd := s.Command(args...)
	cmd.Path = b.program("statemill")
	return stack.Capture(t, cmd)
}

// start runs one of this build's servers with a stack's settings.
func (b build) start(t *testing.T, s *stack.Stack, program string, args ...string) *stack.Process {
	t.Helper()
	return stack.Start(t, b.program(program), stack.Listening, s.Env, args...)
}

// newStack returns a stack with a nats-server, and none of statemill's own servers yet.
func newStack(t *testing.T, env ...string) *stack.Stack {
	t.Helper()
	s := stack.New(t, stack.Options{Env: env})
	s.NATS = stack.NATS(t, "listen: 127.0.0.1:-1")
	s.Env = append(s.Env, "STATEMILL_NATS_URL=nats://"+s.NATS.Address, "STATEMILL_PUBLISH=acme", "STATEMILL_PUBLISH_RATE=1000")
	return s
}
