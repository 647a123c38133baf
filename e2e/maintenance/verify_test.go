package maintenance_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

func flipAByte(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	// The last four may be a checksum of the compressed bytes, which nothing needs.
	data[len(data)-8] ^= 0xff
	return os.WriteFile(path, data, 0o600)
}

// The unit tests of verify have every kind of damage.
func TestVerifyNamesDamageWithAndWithoutAServer(t *testing.T) {
	t.Parallel()
	s, ids := startPublishing(t, stack.Options{}, 3)
	s.CacheFleetSchemas()
	s.Try("verify").Expect(t, 0, "no damage")
	blobs, id := filepath.Join(s.Dir, "blobs"), ids[1]
	for _, c := range []struct {
		glob    string
		damage  func(string) error
		message string
		// needsLedger is set for damage that the blob store alone cannot show.
		needsLedger bool
	}{
		{"workspaces/acme/prod/raw/" + id + ".zst", flipAByte, "damage: acme/prod@" + id, false},
		{"workspaces/acme/prod", os.RemoveAll, "found 6 faults", true},
		{"schemas/v1/packs/*", flipAByte, "removes that schema from the cache", false},
	} {
		backup := filepath.Join(t.TempDir(), "backup")
		stack.Must(t, os.CopyFS(backup, os.DirFS(blobs)))
		paths, _ := filepath.Glob(filepath.Join(blobs, c.glob))
		stack.Must(t, c.damage(paths[0]))
		s.Try("verify").Expect(t, 1, c.message)
		if !c.needsLedger {
			s.Try("verify", "--offline").Expect(t, 1, c.message)
		}
		s.Try("verify", "--offline", "--blob-url", backup).Expect(t, 0, "checked 3 versions")
		stack.Must(t, errors.Join(os.RemoveAll(blobs), os.Rename(backup, blobs)))
	}
	s.Try("verify").Expect(t, 0, "no damage")
}
