package workdir_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/statemill/statemill/internal/terraform/workdir"
)

// enter changes to a new folder with these files, and clears Terraform's variables.
func enter(t *testing.T, files fstest.MapFS) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("TF_DATA_DIR", "")
	t.Setenv("TF_WORKSPACE", "")
	if err := os.CopyFS(".", files); err != nil {
		t.Fatal(err)
	}
}

func TestStateFollowsTheSelectedWorkspace(t *testing.T) {
	enter(t, fstest.MapFS{".terraform/environment": {Data: []byte("staging\n")}})
	for _, c := range []struct{ dataDir, workspace, want string }{
		{"", "", "terraform.tfstate.d/staging/terraform.tfstate"},
		{"", "prod", "terraform.tfstate.d/prod/terraform.tfstate"},
		{"", "default", "terraform.tfstate"},
		{"elsewhere", "", "terraform.tfstate"},
	} {
		t.Setenv("TF_DATA_DIR", c.dataDir)
		t.Setenv("TF_WORKSPACE", c.workspace)
		if got := filepath.ToSlash(workdir.State()); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestFindLockFileLooksOnlyInTheStatesWorkingFolder(t *testing.T) {
	enter(t, fstest.MapFS{workdir.LockFile: {}, "net/" + workdir.LockFile: {}})
	for state, want := range map[string]string{
		"-":                     workdir.LockFile,
		"net/terraform.tfstate": "net/" + workdir.LockFile,
		"net/terraform.tfstate.d/prod/terraform.tfstate": "net/" + workdir.LockFile,
		"other/terraform.tfstate":                        "",
	} {
		if got := filepath.ToSlash(workdir.FindLockFile(state)); got != want {
			t.Errorf("%s: got %q, want %q", state, got, want)
		}
	}
}
