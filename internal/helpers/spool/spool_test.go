package spool_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/statemill/statemill/internal/helpers/spool"
)

func TestASpoolGivesBackItsBytesAndLeavesNoFile(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	// Random bytes do not compress, so the largest overflows to a file.
	for _, size := range []int{0, 1, 100_000, 6 << 20} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		s := spool.New()
		_, err := s.Write(data)
		if err = errors.Join(err, s.Finish()); err != nil {
			t.Fatal(err)
		}
		if s.Size() != int64(size) || s.SHA256() != fmt.Sprintf("%x", sha256.Sum256(data)) {
			t.Errorf("%d bytes: described as %d with digest %s", size, s.Size(), s.SHA256())
		}
		for range 2 {
			decoder, _ := zstd.NewReader(s.Compressed())
			if got, err := io.ReadAll(decoder); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%d bytes: read %d back: %v", size, len(got), err)
			}
			decoder.Close()
		}
		if left, _ := os.ReadDir(scratch); len(left) > 0 {
			t.Errorf("%d bytes: a crash would leave %v", size, left)
		}
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}
}
