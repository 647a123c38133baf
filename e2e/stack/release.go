package stack

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/tftest"
)

// FirstRelease is the commit that the benchmarks compare with.
const FirstRelease = "5e8c0a21370bcd762eb6f01a5de32603bf54f961"

// Builds returns Options.Bin for the first release, and for the working tree.
func Builds(t testing.TB) (released, current string) {
	t.Helper()
	released, err := BuildCommit(FirstRelease, t.TempDir())
	Must(t, err)
	return released, filepath.Dir(Binary(t, "statemill"))
}

// BuildCommit writes a commit's files to the folder source, and returns the folder of its programs.
func BuildCommit(commit, source string) (bin string, _ error) {
	archive, err := Output(tftest.Root(), "git", "archive", "--format=zip", commit)
	if err != nil {
		return "", fmt.Errorf("%w\nIf this is a shallow clone, run `git fetch --unshallow`", err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	if err := os.CopyFS(source, files); err != nil {
		return "", err
	}
	// The programs stay in bin, so that the next run need not link them again. The tags are those of
	// goBuild, so that both builds share their compiled dependencies.
	bin = filepath.Join(tftest.Root(), "bin", "releases", commit)
	_, err = Output(source, "go", "build", "-tags", "disable_grpc_modules,e2e", "-o", bin+string(filepath.Separator), "./cmd/...")
	return bin, err
}

// Output runs a tool in a folder, and returns its standard output.
func Output(dir, tool string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(tool, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s", tool, strings.Join(args, " "), err, &stderr)
	}
	return out, nil
}
