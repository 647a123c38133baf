// Package record defines what statemill stores, in the blob store and in NATS. docs/reference/storage.md
// describes the format. Nothing here is sent over HTTP: package api has its own types for that.
package record

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"
	"sync"
	"time"
)

// Format is the version of the blob store's layout, and of every record.
const Format = 1

// ErrCorrupt means that stored bytes are not the ones that were written.
var ErrCorrupt = errors.New("the stored bytes are damaged")

// A record is {"format":1,"value":…,"crc32":"…"}. The checksum is last, and covers every byte before its comma.
const (
	checksumField = `,"crc32":"%08x"}`
	checksumSize  = len(`,"crc32":"00000000"}`)
)

// Encode returns value as JSON, with the format's version and a checksum.
func Encode[T any](value T) ([]byte, error) { return EncodeWithTime(value, time.Time{}) }

// EncodeWithTime adds a time beside the value. It is for a value that has no room for one, such as a map.
func EncodeWithTime[T any](value T, written time.Time) ([]byte, error) {
	text, err := json.Marshal(value)
	return envelope(Format, text, written), err
}

func envelope(format int, value []byte, written time.Time) []byte {
	data := fmt.Appendf(nil, `{"format":%d,"value":%s`, format, value)
	if !written.IsZero() {
		data = fmt.Appendf(data, `,"time":%q`, written.UTC().Format(time.RFC3339))
	}
	return fmt.Appendf(data, checksumField, crc32.ChecksumIEEE(data))
}

// Decode is the inverse of Encode. It refuses a newer format, which it could misread. It accepts a
// record with no checksum, as the first release wrote them.
func Decode[T any](data []byte) (T, error) {
	value, _, err := DecodeWithTime[T](data)
	return value, err
}

// DecodeWithTime is the inverse of EncodeWithTime.
func DecodeWithTime[T any](data []byte) (T, time.Time, error) { return decode[T](data, Format) }

func decode[T any](data []byte, newestFormat int) (value T, written time.Time, err error) {
	var envelope struct {
		Format   int             `json:"format"`
		Value    json.RawMessage `json:"value"`
		Time     time.Time       `json:"time"`
		Checksum *string         `json:"crc32"`
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // Otherwise damage to the checksum's name would turn the check off.
	err = decoder.Decode(&envelope)
	body := data[:max(0, len(data)-checksumSize)]
	switch {
	case envelope.Checksum != nil && string(data[len(body):]) != fmt.Sprintf(checksumField, crc32.ChecksumIEEE(body)):
		return value, written, ErrCorrupt
	case envelope.Format > newestFormat:
		return value, written, fmt.Errorf("it has storage format %d, and this statemill reads up to %d: upgrade it", envelope.Format, Format)
	case err != nil, envelope.Format < 1, len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0, json.Unmarshal(envelope.Value, &value) != nil:
		return value, written, ErrCorrupt
	}
	return value, envelope.Time, nil
}

// NewID returns a random ID that starts with prefix.
func NewID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:16]) }

var idPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`) })

// ValidID reports whether id can name a version, a run, a failure or a token.
func ValidID(id string) bool { return idPattern().MatchString(id) }
