//go:build e2e

// Package compat_test checks that the names which a release gave its users still exist: the commands,
// flags and variables, and the Go API of pkg.
package compat_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

var release = flag.Bool("release", false, "add the working tree's names to testdata, as a release does")

// checkReleased fails for each line of a file that is not among the current ones. New ones are welcome.
func checkReleased(t *testing.T, path string, current []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	stack.Must(t, err)
	slices.Sort(current)
	for line := range strings.Lines(string(text)) {
		if _, found := slices.BinarySearch(current, strings.TrimSpace(line)); !found {
			t.Errorf("this was released, and is gone or has changed: %s", line)
		}
	}
	if *release && !t.Failed() {
		stack.Must(t, os.WriteFile(path, []byte(strings.Join(slices.Compact(current), "\n")+"\n"), 0o644))
	}
}
