package backfill_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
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

func TestAFolderAsPeopleLeaveIt(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.CacheFleetSchemas()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(state(7))
	stack.Must(t, err)
	root := folder(t,
		diskFile{"app/old.tfstate.backup", ledgertest.State("earlier", 90, "text")},
		// As after a checkout, the backups are the newer files.
		diskFile{"app/terraform.tfstate", awsState(3)},
		diskFile{"app/terraform.tfstate.backup", awsState(2)},
		diskFile{"app/terraform.tfstate.1500000000.backup", awsState(1)},
		diskFile{"app/terraform.tfstate.1700000000.backup", awsState(3)},
		diskFile{"app/.terraform.lock.hcl", []byte(fleet.LockFile)},
		diskFile{"app/.terraform/terraform.tfstate", []byte(`{"version":3,"serial":1,"backend":{}}`)},
		diskFile{"app/.terraform.tfstate.lock.info", []byte(`{}`)},
		diskFile{"app/terraform.tfstate.d/qa/terraform.tfstate", awsState(9)},
		diskFile{"prod/vpc/.terragrunt-cache/aGFzaA/b3RoZXI/modules/vpc/terraform.tfstate", state(5)},
		diskFile{"windows/terraform.tfstate", utf16},
		diskFile{"windows/terraform.tfstate.backup", append([]byte("\ufeff"), state(6)...)},
		diskFile{"moved/terraform.tfstate", nil},
		diskFile{"cut/terraform.tfstate", state(1)[:50]},
	)

	summary := load(t, s, 1, "dir", root, "--wait")
	equal(t, "outcomes", outcomes(summary), [4]int{8, 0, 2, 1})
	equal(t, "skips", summary.Skipped, map[string]int{"duplicate": 1, "empty": 1})
	contains(t, summary.Failures[0].Source+": "+summary.Failures[0].Message, "cut/terraform.tfstate: the state is cut off")
	for workspace, want := range map[string][]uint64{
		"live/app": {1, 2, 3}, "live/app-old": {90}, "live/app-qa": {9}, "live/prod-vpc": {5}, "live/windows": {6, 7},
	} {
		equal(t, workspace, serials(s, workspace), want)
	}
	app := s.Versions("live/app")
	equal(t, "fidelity", []string{string(app[0].Render.Fidelity), string(app[1].Render.Fidelity), string(s.Versions("live/app-qa")[0].Render.Fidelity)},
		[]string{"exact", "inferred", "exact"})
	equal(t, "times", []time.Time{app[0].Time, app[2].Time}, []time.Time{epoch.Add(time.Hour), time.Unix(1500000000, 0)})
	equal(t, "converted state", s.CLI("get", "live/windows", "--raw"), string(state(7)))

	stack.Must(t, os.Remove(filepath.Join(root, "cut/terraform.tfstate")))
	equal(t, "outcomes of a repeat", outcomes(load(t, s, 0, "dir", root)), [4]int{0, 8, 2, 0})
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
