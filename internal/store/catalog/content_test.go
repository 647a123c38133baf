package catalog_test

import (
	"bytes"
	"context"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"

	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/blobstore/blobtest"
	"github.com/statemill/statemill/internal/store/catalog"
	"github.com/statemill/statemill/internal/store/record"
)

// storedStates describes the two blobs of version v-1 that hold state.
var storedStates = []struct {
	key, content string
	open         func(context.Context, *catalog.Catalog, record.Version) (io.ReadCloser, error)
}{
	{"workspaces/acme/prod/raw/v-1.zst", rawState, func(ctx context.Context, c *catalog.Catalog, v record.Version) (io.ReadCloser, error) {
		return c.OpenRaw(ctx, v)
	}},
	{"workspaces/acme/prod/json/v-1.zst", jsonState, func(ctx context.Context, c *catalog.Catalog, v record.Version) (io.ReadCloser, error) {
		_, doc, err := c.OpenJSON(ctx, v)
		return doc, err
	}},
}

func readAll(r io.ReadCloser, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	return string(data), err
}

func TestStatesAreOrdinaryZstdFiles(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	v := f.storeVersion(prod, "v-1")
	for _, s := range storedStates {
		got, err := readAll(s.open(t.Context(), f.Catalog, v))
		must(t, err)
		equal(t, s.key+" through the catalog", got, s.content)
		blob, err := f.blobs.Get(t.Context(), s.key)
		must(t, err)
		plain, err := zstd.DecodeTo(nil, blob)
		must(t, err)
		equal(t, s.key+" through zstd", string(plain), s.content)
	}
	report, err := f.Report(t.Context(), v)
	must(t, err)
	equal(t, "resources in the report", report.Resources, 3)
}

func TestARenderWithoutJSONStateReplacesOneWithIt(t *testing.T) {
	t.Parallel()
	f, want := newFixture(t), record.Render{Reason: "encrypted"}
	v := f.storeVersion(prod, "v-1")
	must(t, f.PutRender(t.Context(), v, want, nil, nil))
	result, doc, err := f.OpenJSON(t.Context(), v)
	content, err := readAll(doc, err)
	must(t, err)
	report, err := f.Report(t.Context(), v)
	if content != "" || report != nil || err != nil {
		t.Errorf("got JSON state %q and report %v, %v", content, report, err)
	}
	equal(t, "the result", result, want)
}

// fixedBlob is a backend that answers every Open with one reader.
type fixedBlob struct {
	blobstore.Backend
	content io.Reader
}

func (b fixedBlob) Open(context.Context, string) (io.ReadCloser, error) {
	return io.NopCloser(b.content), nil
}

func catalogReading(content ...io.Reader) *catalog.Catalog {
	return catalog.New(blobstore.New(fixedBlob{content: io.MultiReader(content...)}))
}

// No digest covers the result and the report that precede JSON state, so the test cuts them but does not flip their bytes.
func TestADamagedBlobIsRefusedBeforeItsLastByte(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	v := f.storeVersion(prod, "v-1")
	for _, s := range storedStates {
		blob, err := f.blobs.Get(t.Context(), s.key)
		must(t, err)
		const zstdMagic = "\x28\xb5\x2f\xfd"
		for i := range blob {
			variants := map[string][]byte{"cut": blob[:i]}
			if i >= bytes.Index(blob, []byte(zstdMagic)) {
				variants["flipped"] = slices.Clone(blob)
				variants["flipped"][i] ^= 0x80
			}
			for harm, damaged := range variants {
				got, err := readAll(s.open(t.Context(), catalogReading(bytes.NewReader(damaged)), v))
				intact, refused := err == nil && got == s.content, catalog.IsDamage(err) && len(got) < len(s.content)
				if !intact && !refused {
					t.Errorf("%s, %s at byte %d: got %q, %v", s.key, harm, i, got, err)
				}
			}
		}
	}
}

func TestRawStateIsCheckedAgainstItsRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	v := f.storeVersion(prod, "v-1")
	v.SHA256 = "the digest of other bytes"
	_, err := f.ReadRaw(t.Context(), v)
	wantError(t, "ReadRaw", err, record.ErrCorrupt)
}

func TestAReadThatBreaksOffIsNotDamage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	v := f.storeVersion(prod, "v-1")
	for _, s := range storedStates {
		blob, err := f.blobs.Get(t.Context(), s.key)
		must(t, err)
		for i := range blob {
			_, err := readAll(s.open(t.Context(), catalogReading(bytes.NewReader(blob[:i]), iotest.ErrReader(blobtest.ErrInjected)), v))
			wantError(t, s.key, err, blobtest.ErrInjected)
		}
	}
}
