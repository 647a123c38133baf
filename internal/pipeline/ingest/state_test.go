package ingest_test

import (
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/pipeline/ingest"
)

func read(r io.Reader) error {
	s, err := ingest.New(ingest.Config{Log: zap.NewNop(), MaxSize: maxSize}).Read(r)
	if err != nil {
		return err
	}
	return s.Close()
}

func TestWhatIsNotStateIsRefusedWithoutBeingQuoted(t *testing.T) {
	t.Parallel()
	for input, want := range map[string]string{
		"":                                   "is empty",
		"\xef\xbb\xbf{\"serial\":1}":         "byte-order mark",
		"\xff\xfe{\x00":                      "byte-order mark",
		"{\"serial\":1,\"secret\":\"\xff\"}": "not UTF-8",
		`{"serial":1,"secret":"secret`:       "cut off",
		`{"serial":1,"secret":secret}`:       "not valid JSON",
		`{"serial":1} {"secret":1}`:          "not valid JSON",
		`["secret"]`:                         "not a JSON object",
		`{"serial":"1"}`:                     "serial is not",
		`{"serial":-1}`:                      "serial is not",
		`{"serial":1.5}`:                     "serial is not",
		`{"serial":9223372036854775808}`:     "serial is not",
		`{"serial":1,"lineage":7}`:           "lineage is not",
		`{"lineage":"` + long(257) + `"}`:    "lineage is not",
		`{"serial":1,"backend":{}}`:          "a backend's settings",
		`{"format_version":"1.0"}`:           "JSON state or a plan",
		`{"secret":{"serial":1}}`:            "has no serial",
	} {
		_, describeErr := ingest.Describe(strings.NewReader(input))
		for _, err := range []error{read(strings.NewReader(input)), describeErr} {
			if reason(err) != "not_state" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%q: got %v, want a refusal with %q", input, err, want)
			}
		}
	}
}

func TestUnusualStateIsStoredByteForByte(t *testing.T) {
	t.Parallel()
	shared := newFixture(t)
	for _, fields := range []string{`"a":"\ud800"`, `"a":1,"a":2`, `"backend":{},"modules":[]`, `"encrypted_data":"AA=="`} {
		f, raw := shared.inNewWorkspace(t), []byte(" {"+fields+`,"lineage":"l","serial":9223372036854775807}`+"\r\n")
		v := f.mustWrite(raw)
		f.wantStored(v, raw)
		equal(t, fields, fmt.Sprintln(v.Serial, v.Lineage, v.Encrypted, v.Size, v.MD5, v.SHA256),
			fmt.Sprintf("9223372036854775807 l %t %d %x %x\n", strings.Contains(fields, "encrypted"), len(raw), md5.Sum(raw), sha256.Sum256(raw)))
	}
}

func TestTheSizeLimitIsExact(t *testing.T) {
	t.Parallel()
	largest := fmt.Sprintf("%-*s", maxSize, `{"serial":1}`)
	equal(t, "at the limit", reason(read(strings.NewReader(largest))), "")
	equal(t, "one byte more", reason(read(strings.NewReader(largest+" "))), "too_large")
}

func TestAReadErrorIsNotARefusal(t *testing.T) {
	t.Parallel()
	broken := errors.New("connection reset")
	body := func() io.Reader { return io.MultiReader(strings.NewReader(`{"serial":`), iotest.ErrReader(broken)) }
	_, describeErr := ingest.Describe(body())
	_, _, eventErr := ingest.ReadEvent(body())
	for name, err := range map[string]error{"Read": read(body()), "Describe": describeErr, "ReadEvent": eventErr} {
		equal(t, name, reason(err), broken.Error())
	}
}
