package source_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/pipeline/source"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

type diskFile struct {
	path    string
	content []byte
}

// folder writes files into a folder named live, each an hour later than the one before.
func folder(t *testing.T, files ...diskFile) source.Dir {
	t.Helper()
	root := filepath.Join(t.TempDir(), "live")
	for i, f := range files {
		path := filepath.Join(root, f.path)
		ledgertest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		ledgertest.Must(t, os.WriteFile(path, f.content, 0o600))
		ledgertest.Must(t, os.Chtimes(path, time.Time{}, epoch.Add(time.Duration(i)*time.Hour)))
	}
	return source.Dir{MaxSize: 1 << 20, Path: root, Workers: 2, Notef: t.Errorf}
}

func TestAFolderWithBackupsCachesAndDamagedFiles(t *testing.T) {
	f := newFixture(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(state(7))
	ledgertest.Must(t, err)
	dir := folder(t,
		diskFile{"app/old.tfstate.backup", ledgertest.State("earlier", 90, "text")},
		// As after a checkout, the backups are the newer files.
		diskFile{"app/terraform.tfstate", state(3)},
		diskFile{"app/terraform.tfstate.backup", state(2)},
		diskFile{"app/terraform.tfstate.1500000000.backup", state(1)},
		diskFile{"app/terraform.tfstate.1700000000.backup", state(3)},
		diskFile{"app/.terraform.lock.hcl", []byte(fleet.LockFile)},
		diskFile{"app/.terraform/terraform.tfstate", []byte(`{"version":3,"serial":1,"backend":{}}`)},
		diskFile{"app/.terraform.tfstate.lock.info", []byte(`{}`)},
		diskFile{"app/terraform.tfstate.d/qa/terraform.tfstate", state(9)},
		diskFile{"prod/vpc/.terragrunt-cache/aGFzaA/b3RoZXI/modules/vpc/terraform.tfstate", state(5)},
		diskFile{"windows/terraform.tfstate", utf16},
		diskFile{"windows/terraform.tfstate.backup", append([]byte("\ufeff"), state(6)...)},
		diskFile{"moved/terraform.tfstate", nil},
		diskFile{"cut/terraform.tfstate", state(1)[:50]},
	)

	items := f.importAll(dir)
	var loaded []string
	times := map[uint64]time.Time{}
	for _, it := range source.Select(items, source.Loaded) {
		v := f.stored(it)
		loaded, times[v.Serial] = append(loaded, fmt.Sprintf("%s %d, %d pins", v.Workspace, v.Serial, len(v.Pins))), v.Time
		if v.Lineage == "one" {
			equal(t, it.Source.ID, v.SHA256, fmt.Sprintf("%x", sha256.Sum256(state(int(v.Serial)))))
		}
	}
	equal(t, "loaded", loaded, []string{
		"live/app 3, 1 pins", "live/app 2, 0 pins", "live/app 1, 0 pins", "live/app-old 90, 0 pins", "live/app-qa 9, 1 pins",
		"live/prod-vpc 5, 0 pins", "live/windows 7, 0 pins", "live/windows 6, 0 pins",
	})
	equal(t, "times", []time.Time{times[3], times[2], times[1]}, []time.Time{epoch.Add(time.Hour), epoch.Add(time.Hour), time.Unix(1500000000, 0)})
	equal(t, "skips", outcomes(source.Select(items, source.Skipped)), []string{"duplicate", "empty"})
	failed := source.Select(items, source.Failed)
	if len(failed) != 1 || failed[0].Source.ID != "cut/terraform.tfstate" {
		t.Fatalf("these failed: %v", failed)
	}
	requireError(t, failed[0].Err, "the state is cut off")
	equal(t, "present in a second import", len(source.Select(f.importAll(dir), source.Present)), len(loaded))
}

func TestAFileThatChangesAfterTheListingIsNotLoaded(t *testing.T) {
	f := newFixture(t)
	dir := folder(t, diskFile{"terraform.tfstate", state(1)})
	items := f.list(dir)
	ledgertest.Must(t, os.WriteFile(filepath.Join(dir.Path, "terraform.tfstate"), state(2), 0o600))
	ledgertest.Must(t, f.load(items))
	requireError(t, items[0].Err, "the file changed during the backfill")
}
