//go:build unix

package blobstore

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyTheScratchFileOfAWriteThatHasEndedIsRemoved(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writer, other := New(NewFolder(dir)), New(NewFolder(dir))
	body, send := io.Pipe()
	written := make(chan error)
	go func() { written <- writer.Write(t.Context(), "a", body) }()
	// The second write returns only when the first is in the file.
	for _, part := range []string{"under ", "way"} {
		if _, err := io.WriteString(send, part); err != nil {
			t.Fatal(err)
		}
	}
	left := filepath.Join(dir, scratchDir, "left")
	if err := os.WriteFile(left, []byte("secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := other.DeleteAbandoned(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(left); err == nil {
		t.Error("the abandoned file is still there")
	}
	_ = send.Close()
	err := <-written
	if got, _ := other.Get(t.Context(), "a"); err != nil || string(got) != "under way" {
		t.Errorf("the write gave %v, and stored %q", err, got)
	}
}
