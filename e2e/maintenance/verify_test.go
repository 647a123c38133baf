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

func TestVerifyNamesEachKindOfDamage(t *testing.T) {
	t.Parallel()
	s, ids := startPublishing(t, stack.Options{}, 3)
	s.CacheFleetSchemas()
	s.CLI("tokens", "create", "ci", "--role", "read", "--workspaces", "acme")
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
		{"workspaces/acme/prod/raw/" + id + ".zst", os.Remove, "restore it from a backup", false},
		{"workspaces/acme/prod/json/" + id + ".zst", flipAByte, "`statemill repair acme/prod` renders it again", false},
		{"workspaces/acme/prod/versions/" + id + ".json", os.Remove, "it has no record", false},
		{"workspaces/acme/prod/receipts/" + id + ".json", func(path string) error { return os.Truncate(path, 5) }, "receipts/", false},
		{"workspaces/acme/prod/index/*" + id, os.Remove, "it has no catalog entry", false},
		{"workspaces/acme/prod", os.RemoveAll, "found 6 faults", true},
		{"schemas/v1/packs/*", flipAByte, "removes that schema from the cache", false},
		{"tokens/*", func(path string) error { return os.Truncate(path, 5) }, "tokens/", false},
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
