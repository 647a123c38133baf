package backfill_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
)

type diskFile struct {
	path    string
	content []byte
}

// folder writes files into a folder named live, each an hour later than the one before.
func folder(t *testing.T, files ...diskFile) string {
	t.Helper()
	root := filepath.Join(t.TempDir(), "live")
	for i, f := range files {
		path := filepath.Join(root, f.path)
		stack.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		stack.Must(t, os.WriteFile(path, f.content, 0o600))
		stack.Must(t, os.Chtimes(path, time.Time{}, epoch.Add(time.Duration(i)*time.Hour)))
	}
	return root
}

func TestRulesAndSingleFiles(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.Push(prod, state(3))
	root := folder(t,
		diskFile{"dumps/march.json", state(1)}, diskFile{"dumps/april.json", state(2)}, diskFile{"dumps/may.json", state(3)},
		diskFile{"scratch/terraform.tfstate", state(1)}, diskFile{"db/terraform.tfstate", state(4)},
	)
	equal(t, "outcomes", outcomes(load(t, s, 0, "dir", root, "--org=acme", `--map=^dumps/\w{1,9}\.json$=prod`, "--map=^scratch/=")), [4]int{3, 1, 0, 0})
	equal(t, "a state that is already the head", serials(s, prod), []uint64{1, 2, 3})
	equal(t, "by the built-in rule", serials(s, "acme/db"), []uint64{4})

	load(t, s, 0, "dir", filepath.Join(root, "db/terraform.tfstate"))
	equal(t, "one file", serials(s, "db/default"), []uint64{4})
}

func TestAPinMakesAFoldersStateExact(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.CacheFleetSchemas()
	root := folder(t, diskFile{"db/terraform.tfstate", awsState(1)})
	equal(t, "with no pin", load(t, s, 0, "dir", root, "--org=a", "--wait").Fidelity, map[string]int{"inferred": 1})
	equal(t, "with one", load(t, s, 0, "dir", root, "--org=b", "--wait", "--pin", fleet.Provider+"="+fleet.Version).Fidelity, map[string]int{"exact": 1})
}
