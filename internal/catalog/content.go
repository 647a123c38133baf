package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/statemill/statemill/internal/iowatch"
	"github.com/statemill/statemill/internal/record"
	"github.com/statemill/statemill/internal/spool"
)

func rawKey(v record.Version) string {
	return workspaceDir(v.Workspace) + rawDir + escape(v.ID) + zstdSuffix
}

// PutRaw stores a version's raw state from a finished spool.
func (c *Catalog) PutRaw(ctx context.Context, v record.Version, state *spool.Spool) error {
	return c.blobs.Write(ctx, rawKey(v), state.Compressed())
}

// DeleteRaw removes a version's raw state.
func (c *Catalog) DeleteRaw(ctx context.Context, v record.Version) error {
	return c.blobs.Delete(ctx, rawKey(v))
}

// OpenRaw streams a version's raw state: v.Size bytes. If they are damaged, the reader fails with
// record.ErrCorrupt before it gives the last of them.
func (c *Catalog) OpenRaw(ctx context.Context, v record.Version) (io.ReadCloser, error) {
	blob, err := c.blobs.Open(ctx, rawKey(v))
	if err != nil {
		return nil, err
	}
	return newVerifyingReader(blob, rawKey(v), v.Size, v.SHA256)
}

// ReadRaw returns a version's raw state.
func (c *Catalog) ReadRaw(ctx context.Context, v record.Version) ([]byte, error) {
	r, err := c.OpenRaw(ctx, v)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	state := make([]byte, v.Size)
	if _, err := io.ReadFull(r, state); err != nil {
		return nil, err
	}
	return state, nil
}

var decoders = sync.Pool{New: func() any {
	dec, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20))
	if err != nil {
		panic(err) // The options are constants.
	}
	return dec
}}

// verifyingReader decompresses a blob, and checks its size and digest.
type verifyingReader struct {
	// An HTTP transport may close a request's body while it is still reading it, and the decoder
	// must not go back to the pool in use.
	mu   sync.Mutex
	dec  *zstd.Decoder
	blob io.Closer
	// source tells a failure of the store from damage to the bytes.
	source iowatch.ErrorRecorder
	key    string
	left   int64
	hash   hash.Hash
	want   string
}

func newVerifyingReader(blob io.ReadCloser, key string, size int64, digest string) (io.ReadCloser, error) {
	r := &verifyingReader{dec: decoders.Get().(*zstd.Decoder), blob: blob, source: iowatch.ErrorRecorder{Reader: blob}, key: key, left: size, hash: sha256.New(), want: digest}
	if err := r.dec.Reset(&r.source); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *verifyingReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.dec == nil:
		return 0, io.ErrClosedPipe
	case r.left == 0:
		return 0, io.EOF
	}
	n, err := r.dec.Read(p[:min(int64(len(p)), r.left)])
	r.hash.Write(p[:n])
	last := int64(n) == r.left
	switch {
	case r.source.Err != nil:
		return 0, fmt.Errorf("reading blob %s: %w", r.key, r.source.Err)
	case last && hex.EncodeToString(r.hash.Sum(nil)) != r.want, !last && err != nil:
		return 0, fmt.Errorf("reading blob %s: %w", r.key, record.ErrCorrupt)
	}
	r.left -= int64(n)
	return n, nil
}

func (r *verifyingReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dec == nil {
		return nil
	}
	if r.dec.Reset(nil) == nil {
		decoders.Put(r.dec)
	}
	r.dec = nil
	return r.blob.Close()
}
