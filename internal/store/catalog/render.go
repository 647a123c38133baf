package catalog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"

	"github.com/statemill/statemill/internal/helpers/spool"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// The result, the report and the JSON state share a blob, so that they are replaced together and
// cannot disagree. The first two are in frames that zstd's own tools skip.
const skippableFrame = 0x184D2A50

func renderKey(v record.Version) string {
	return workspaceDir(v.Workspace) + renderDir + escape(v.ID) + zstdSuffix
}

// PutRender stores a result with its report and the JSON state in a finished spool. Both are nil
// for a version that has no JSON state. If the version has been deleted, it returns ErrDeleted.
func (c *Catalog) PutRender(ctx context.Context, v record.Version, result record.Render, report *jsonstate.Report, doc *spool.Spool) error {
	if err := c.writeRender(ctx, v, result, report, doc, c.blobs.Write); err != nil {
		return err
	}
	return c.EraseIfDeleted(ctx, v)
}

// CreateRender is SetWants and PutRender for a version that has no result, and gives fs.ErrExist for one
// that has. The caller must then call EraseIfDeleted.
func (c *Catalog) CreateRender(ctx context.Context, v record.Version, result record.Render, report *jsonstate.Report, doc *spool.Spool) error {
	for _, key := range wantKeys(v, result.Missing) {
		if err := c.blobs.Put(ctx, key, nil); err != nil {
			return err
		}
	}
	return c.writeRender(ctx, v, result, report, doc, c.blobs.Create)
}

func (c *Catalog) writeRender(ctx context.Context, v record.Version, result record.Render, report *jsonstate.Report, doc *spool.Spool, write writeFunc) error {
	head, errResult := appendFrame(nil, result)
	head, errReport := appendFrame(head, report)
	if err := cmp.Or(errResult, errReport); err != nil {
		return err
	}
	var blob io.Reader = bytes.NewReader(head)
	if doc != nil {
		blob = io.MultiReader(blob, doc.Compressed())
	}
	return c.writeSecret(ctx, renderKey(v), blob, write)
}

func appendFrame[T any](dst []byte, value T) ([]byte, error) {
	data, err := record.Encode(value)
	dst = binary.LittleEndian.AppendUint32(dst, skippableFrame)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(data)))
	return append(dst, data...), err
}

func readFrame[T any](blob io.Reader, key string) (value T, err error) {
	var head [8]byte
	var data []byte
	if data, err = io.ReadAll(io.LimitReader(blob, int64(len(head)))); err == nil {
		copy(head[:], data)
		size := int64(binary.LittleEndian.Uint32(head[4:]))
		data, err = io.ReadAll(io.LimitReader(blob, size))
		if err == nil && (binary.LittleEndian.Uint32(head[:]) != skippableFrame || int64(len(data)) != size) {
			err = record.ErrCorrupt
		}
	}
	if err == nil {
		value, err = record.Decode[T](data)
	}
	return value, readError(key, err)
}

// Render returns a version's result, or nil if it has not been rendered.
func (c *Catalog) Render(ctx context.Context, v record.Version) (*record.Render, error) {
	blob, err := c.openSecret(ctx, renderKey(v))
	if err != nil {
		return optional(record.Render{}, err)
	}
	defer blob.Close()
	return optional(readFrame[record.Render](blob, renderKey(v)))
}

// Report returns a rendered version's report, which is nil if it has no JSON state.
func (c *Catalog) Report(ctx context.Context, v record.Version) (*jsonstate.Report, error) {
	blob, err := c.open(ctx, v, renderKey(v))
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	if _, err := readFrame[record.Render](blob, renderKey(v)); err != nil {
		return nil, err
	}
	return readFrame[*jsonstate.Report](blob, renderKey(v))
}

// OpenJSON streams a rendered version's JSON state, checked as by OpenRaw, with the result that
// describes exactly these bytes. The stream is empty if the result has no JSON state.
func (c *Catalog) OpenJSON(ctx context.Context, v record.Version) (record.Render, io.ReadCloser, error) {
	blob, err := c.open(ctx, v, renderKey(v))
	if err != nil {
		return record.Render{}, nil, err
	}
	result, err := readFrame[record.Render](blob, renderKey(v))
	if err != nil {
		_ = blob.Close()
		return record.Render{}, nil, err
	}
	doc, err := newVerifyingReader(blob, renderKey(v), result.Size, result.SHA256)
	return result, doc, err
}

// CheckRender reads all of a rendered version's result, report and JSON state, and returns any damage.
func (c *Catalog) CheckRender(ctx context.Context, v record.Version, result record.Render) error {
	if _, err := c.Report(ctx, v); err != nil {
		return err
	}
	return c.scan(ctx, v, renderKey(v), func(document io.Reader) error {
		hash := sha256.New()
		_, err := io.Copy(hash, document)
		if result.HasJSON() && hex.EncodeToString(hash.Sum(nil)) != result.SHA256 {
			return record.ErrCorrupt
		}
		return err
	})
}

// DeleteRender removes a version's result, so that it counts as not yet rendered.
func (c *Catalog) DeleteRender(ctx context.Context, v record.Version) error {
	return c.blobs.Delete(ctx, renderKey(v))
}
