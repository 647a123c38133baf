// Package workdir knows where Terraform keeps things in a working folder.
package workdir

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// LockFile is the name that `terraform init` gives the lock file.
const LockFile = ".terraform.lock.hcl"

// DataDir returns where `terraform init` keeps what it installs for a working folder.
func DataDir(folder string) string {
	dir := cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(folder, dir)
}

// InstallDir returns where a working folder's providers are installed.
func InstallDir(folder string) string { return filepath.Join(DataDir(folder), "providers") }

// State returns where the local backend keeps the state of the current folder's selected workspace.
func State() string {
	const name = "terraform.tfstate"
	selected, _ := os.ReadFile(filepath.Join(DataDir("."), "environment"))
	if workspace := cmp.Or(os.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected)), "default"); workspace != "default" {
		return filepath.Join(name+".d", workspace, name)
	}
	return name
}

// FindLockFile returns the lock file of the working folder that a state belongs to, or "". That
// folder is the state's own, the current one for standard input, or the one above
// terraform.tfstate.d. The current folder's lock file is not used for a state from elsewhere.
func FindLockFile(state string) string {
	folder := filepath.Dir(state)
	if parent := filepath.Dir(folder); filepath.Base(parent) == "terraform.tfstate.d" {
		folder = filepath.Dir(parent)
	}
	path := filepath.Join(folder, LockFile)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}
