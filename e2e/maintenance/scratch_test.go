package maintenance_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

func TestWhatAKillLeavesOfAWriteIsFoundAndRemoved(t *testing.T) {
	t.Parallel()
	s, ids := startPublishing(t, stack.Options{}, 2)
	raw, err := os.ReadFile(blobPath(s, prod+"/raw/"+ids[0]+".zst"))
	stack.Must(t, err)
	scratch := filepath.Join(s.Dir, "blobs", ".statemill-tmp", "123")
	for _, step := range []struct {
		name   string
		remove func()
	}{
		{"repair", func() {
			s.Try("verify").Expect(t, 1, "statemill repair")
			s.CLI("repair")
		}},
		{"find --secret", func() { runWithInput(t, s, "a made-up secret", "find", "--secret").Expect(t, 0, "0 of 2") }},
		{"a restart", s.Ingest.Restart},
		{"delete", func() { s.CLI("delete", prod+"@"+ids[0], "--yes") }},
	} {
		stack.Must(t, os.MkdirAll(filepath.Dir(scratch), 0o700))
		stack.Must(t, os.WriteFile(scratch, raw, 0o600))
		step.remove()
		equal(t, "scratch files after "+step.name, keysContaining(t, s, ".statemill-tmp/123"), nil)
	}

	// A kill a moment later leaves the raw state under its own name, with no record.
	stack.Must(t, os.WriteFile(blobPath(s, prod+"/raw/v-cut.zst"), raw, 0o600))
	runWithInput(t, s, "a made-up secret", "find", "--secret").Expect(t, 0, "cut short; `statemill verify`")
	s.Try("verify").Expect(t, 0, "statemill repair")
	s.CLI("repair")
	runWithInput(t, s, "a made-up secret", "find", "--secret").Expect(t, 0, "0 of 1")
}
