package source

import (
	"bufio"
	"compress/gzip"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statemill/statemill/internal/helpers/iowatch"
	"github.com/statemill/statemill/internal/pipeline/ingest"
)

// PlainState undoes what a backend or an editor may have done to a state: gzip, and a byte-order mark.
// Any other passes through untouched. Reading fails once there is more than maxSize of it.
func PlainState(r io.Reader, maxSize int64) io.Reader {
	source := &iowatch.ErrorRecorder{Reader: r}
	buffered := bufio.NewReader(source)
	plain := &plainReader{source: source, content: buffered, left: maxSize, maxSize: maxSize}
	if start, _ := buffered.Peek(2); string(start) == "\x1f\x8b" {
		plain.content, plain.err = gzip.NewReader(buffered)
	}
	return transform.NewReader(plain, unicode.BOMOverride(transform.Nop))
}

type plainReader struct {
	source        *iowatch.ErrorRecorder
	content       io.Reader
	left, maxSize int64
	err           error
}

func (r *plainReader) Read(p []byte) (n int, _ error) {
	if r.err == nil {
		n, r.err = r.content.Read(p)
		r.left -= int64(n)
	}
	switch {
	case r.left < 0:
		return 0, ingest.TooLargeFor(r.maxSize)
	case r.source.Err != nil:
		return n, r.source.Err
	case r.err != nil && r.err != io.EOF: //nolint:errorlint // A reader returns io.EOF itself.
		return n, &ingest.Refusal{Reason: ingest.NotState, Message: "the state's gzip data is damaged or cut off"}
	default:
		return n, r.err
	}
}
