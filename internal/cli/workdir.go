package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/statemill/statemill/internal/acquire"
)

// defaultState returns where the local backend keeps the state of the current folder's selected workspace.
func defaultState() string {
	const name = "terraform.tfstate"
	selected, _ := os.ReadFile(filepath.Join(acquire.DataDir("."), "environment"))
	if workspace := cmp.Or(os.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected)), "default"); workspace != "default" {
		return filepath.Join(name+".d", workspace, name)
	}
	return name
}

// findLockFile returns the lock file of the working folder that a state belongs to, or "". That is
// the state's own folder or, for standard input and a local workspace's state, the one that they
// come from. A lock file that merely lies in the current folder says nothing about a state from elsewhere.
func findLockFile(state string) string {
	folder := filepath.Dir(state)
	if parent := filepath.Dir(folder); filepath.Base(parent) == "terraform.tfstate.d" {
		folder = filepath.Dir(parent)
	}
	if path := filepath.Join(folder, acquire.LockFile); exists(path) {
		return path
	}
	return ""
}
