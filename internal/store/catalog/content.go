package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"io/fs"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/statemill/statemill/internal/helpers/iowatch"
	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/internal/store/record"
)

func rawKey(v record.Version) string {
	return workspaceDir(v.Workspace) + rawDir + escape(v.ID) + zstdSuffix
}

// ErrOtherBytes means that another write has stored a different state under the same ID.
var ErrOtherBytes = errors.New("it is already stored, with other bytes")

// CreateRaw stores a new version's raw state from a finished spool, or returns ErrOtherBytes.
// Repeating it with the same state succeeds.
func (c *Catalog) CreateRaw(ctx context.Context, v record.Version, state *spool.Spool) error {
	err := c.writeSecret(ctx, rawKey(v), state.Compressed(), c.blobs.Create)
	if !errors.Is(err, fs.ErrExist) {
		return err
	}
	err = c.CheckRaw(ctx, v)
	if errors.Is(err, record.ErrCorrupt) {
		return ErrOtherBytes
	}
	return err
}

// ReplaceRaw overwrites a stored version's raw state with a good copy, or returns ErrDeleted.
func (c *Catalog) ReplaceRaw(ctx context.Context, v record.Version, state *spool.Spool) error {
	if err := c.writeSecret(ctx, rawKey(v), state.Compressed(), c.blobs.Write); err != nil {
		return err
	}
	return c.EraseIfDeleted(ctx, v)
}

// CheckRaw reads a version's raw state, and returns the error that a reader would meet.
func (c *Catalog) CheckRaw(ctx context.Context, v record.Version) error {
	state, err := c.OpenRaw(ctx, v)
	if err != nil {
		return err
	}
	defer state.Close()
	_, err = io.Copy(io.Discard, state)
	return err
}

// ScanRaw passes a version's raw state to read without comparing it with a record. Only the
// compressed stream's own checksum protects it.
func (c *Catalog) ScanRaw(ctx context.Context, v record.Version, read func(io.Reader) error) error {
	return c.scan(ctx, v, rawKey(v), read)
}

// scan decompresses a whole blob. Any error that is not the store's counts as damage.
func (c *Catalog) scan(ctx context.Context, v record.Version, key string, read func(io.Reader) error) error {
	blob, err := c.open(ctx, v, key)
	if err != nil {
		return err
	}
	defer blob.Close()
	source, dec := &iowatch.ErrorRecorder{Reader: blob}, decoders.Get().(*zstd.Decoder)
	defer releaseDecoder(dec)
	if dec.Reset(source) != nil || read(dec) != nil {
		return readError(key, cmp.Or(source.Err, record.ErrCorrupt))
	}
	return nil
}

// open starts reading one of a version's blobs. If a deletion has removed it, the error is ErrDeleted.
func (c *Catalog) open(ctx context.Context, v record.Version, key string) (io.ReadCloser, error) {
	blob, err := c.openSecret(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(c.RequireNotDeleted(ctx, v), err)
	}
	return blob, err
}

// DeleteRaw removes a version's raw state.
func (c *Catalog) DeleteRaw(ctx context.Context, v record.Version) error {
	return c.blobs.Delete(ctx, rawKey(v))
}

// OpenRaw streams a version's raw state: v.Size bytes. If they are damaged, the reader fails with
// record.ErrCorrupt before it gives the last of them.
func (c *Catalog) OpenRaw(ctx context.Context, v record.Version) (io.ReadCloser, error) {
	blob, err := c.open(ctx, v, rawKey(v))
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

func releaseDecoder(dec *zstd.Decoder) {
	if dec.Reset(nil) == nil {
		decoders.Put(dec)
	}
}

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
		return 0, readError(r.key, r.source.Err)
	case last && hex.EncodeToString(r.hash.Sum(nil)) != r.want, !last && err != nil:
		return 0, readError(r.key, record.ErrCorrupt)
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
	releaseDecoder(r.dec)
	r.dec = nil
	return r.blob.Close()
}
