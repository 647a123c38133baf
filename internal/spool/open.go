package spool

import (
	"io"

	"github.com/klauspost/compress/zstd"
)

// Fill returns a finished spool of all that r holds.
func Fill(r io.Reader) (*Spool, error) {
	s := New()
	_, err := io.Copy(s, r)
	if finished := s.Finish(); err == nil {
		err = finished
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// Open returns a new reader of the bytes that were written to a finished spool.
func (s *Spool) Open() (io.ReadCloser, error) {
	dec, err := zstd.NewReader(s.Compressed(), zstd.WithDecoderConcurrency(1))
	// With one thread the decoder has nothing to release, and an HTTP transport may close a body
	// while it is still reading it.
	return io.NopCloser(dec), err
}
