package spool

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"testing"
)

func TestTheFileIsEncrypted(t *testing.T) {
	t.Parallel()
	var s Spool
	defer s.Close()
	secret := []byte("planted-secret")
	if _, err := s.compressed.Write(bytes.Repeat(secret, memoryLimit/8)); err != nil {
		t.Fatal(err)
	}
	stored, err := io.ReadAll(io.NewSectionReader(s.compressed.file, 0, math.MaxInt64))
	if err != nil || len(stored) < memoryLimit || bytes.Contains(stored, secret) {
		t.Errorf("the file has %d bytes, and the secret %d times: %v", len(stored), bytes.Count(stored, secret), err)
	}
}

func TestAMissingTemporaryFolderIsNotMissingData(t *testing.T) {
	gone := filepath.Join(t.TempDir(), "gone")
	t.Setenv("TMPDIR", gone)
	t.Setenv("TMP", gone)
	var buffer spillBuffer
	if _, err := buffer.Write(make([]byte, memoryLimit+1)); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want an error that does not match fs.ErrNotExist", err)
	}
}
