// Package service_test checks the running service through HTTP, NATS and the CLI. It needs only Go.
package service_test

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

const (
	workspace = "acme/prod"
	statePath = "/v1/workspaces/acme/prod/state"
)

func state(serial uint64, value string) []byte { return ledgertest.State("lineage", serial, value) }

// files returns what lies beneath a folder, with each one's mode.
func files(t *testing.T, dir string) map[string]fs.FileMode {
	t.Helper()
	found := map[string]fs.FileMode{}
	stack.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			found[path] = info.Mode()
		}
		return err
	}))
	return found
}
