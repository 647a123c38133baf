// Package spool holds a stream, compressed, until it is known whether and where to store it.
package spool

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"math"
	"os"
	"sync"
	"testing/iotest"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
)

// Up to this many compressed bytes stay in memory, so that most states never touch a scratch file.
const memoryLimit = 4 << 20

// An encoder's tables are costly to allocate. One thread each: the parallelism is across versions.
var encoders = sync.Pool{New: func() any {
	enc, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
	if err != nil {
		panic(err) // The options are constants.
	}
	return enc
}}

// Spool compresses and hashes what is written to it. Call Finish to end the stream, and Close to
// release it.
type Spool struct {
	enc        *zstd.Encoder
	hash       hash.Hash
	size       int64
	compressed spillBuffer
}

// New returns an empty spool.
func New() *Spool {
	s := &Spool{enc: encoders.Get().(*zstd.Encoder), hash: sha256.New()}
	s.enc.Reset(&s.compressed)
	return s
}

func (s *Spool) Write(p []byte) (int, error) {
	s.hash.Write(p)
	s.size += int64(len(p))
	return s.enc.Write(p)
}

// Finish ends the stream.
func (s *Spool) Finish() error {
	err := s.enc.Close()
	s.enc.Reset(nil)
	encoders.Put(s.enc)
	s.enc = nil
	if err == nil && s.compressed.file != nil {
		err = s.compressed.encrypter.Close()
	}
	return err
}

// Size is the number of bytes written.
func (s *Spool) Size() int64 { return s.size }

// SHA256 is the hex digest of the bytes written.
func (s *Spool) SHA256() string { return hex.EncodeToString(s.hash.Sum(nil)) }

// Compressed returns a new reader of the finished zstd stream.
func (s *Spool) Compressed() io.Reader {
	memory := bytes.NewReader(s.compressed.memory)
	if s.compressed.file == nil {
		return memory
	}
	rest, err := age.Decrypt(io.NewSectionReader(s.compressed.file, 0, math.MaxInt64), s.compressed.key)
	if err != nil {
		rest = iotest.ErrReader(err)
	}
	return io.MultiReader(memory, rest)
}

// Close discards the stream.
func (s *Spool) Close() error {
	if s.compressed.file == nil {
		return nil
	}
	err := s.compressed.file.Close()
	if !s.compressed.unlinked {
		err = errors.Join(err, os.Remove(s.compressed.file.Name()))
	}
	return err
}

// spillBuffer keeps the start of a stream in memory, and the rest in a private file. The file's key is
// only ever in memory.
type spillBuffer struct {
	memory    []byte
	file      *os.File
	key       *age.X25519Identity
	encrypter io.WriteCloser
	unlinked  bool
}

func (o *spillBuffer) Write(p []byte) (int, error) {
	if o.file == nil {
		if len(o.memory)+len(p) <= memoryLimit {
			o.memory = append(o.memory, p...)
			return len(p), nil
		}
		if err := o.createFile(); err != nil {
			return 0, err
		}
	}
	return o.encrypter.Write(p)
}

func (o *spillBuffer) createFile() (err error) {
	if o.key, err = age.GenerateX25519Identity(); err != nil {
		return err
	}
	file, err := os.CreateTemp("", "statemill-")
	if err != nil {
		// The cause is not wrapped, because fs.ErrNotExist would pass for missing stored data.
		return errors.New("cannot make a scratch file: " + err.Error())
	}
	if o.encrypter, err = age.Encrypt(file, o.key.Recipient()); err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	// The file is unlinked at once, so that a crash leaves nothing behind. Windows allows that only once it is closed.
	o.file, o.unlinked = file, os.Remove(file.Name()) == nil
	return nil
}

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

// Reader returns a new reader of the bytes that were written to a finished spool. With one thread, its
// decoder has nothing to release.
func (s *Spool) Reader() io.Reader {
	dec, err := zstd.NewReader(s.Compressed(), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return iotest.ErrReader(err)
	}
	return dec
}

// Open is Reader for a request's body. Closing does nothing, since an HTTP transport may close a body while it is still reading it.
func (s *Spool) Open() (io.ReadCloser, error) { return io.NopCloser(s.Reader()), nil }
