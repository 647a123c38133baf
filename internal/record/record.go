// Package record defines what statemill stores, in the blob store and in NATS. docs/storage.md
// describes the format. Nothing here is sent over HTTP: package api has its own types for that.
package record

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/pattern"
)

// Format is the version of the blob store's layout, and of every record.
const Format = 1

// ErrCorrupt means that stored bytes are not the ones that were written.
var ErrCorrupt = errors.New("the stored bytes are damaged")

// envelope wraps everything that is stored as JSON.
type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// Encode returns value as JSON, labelled with the format's version.
func Encode[T any](value T) ([]byte, error) { return json.Marshal(envelope[T]{Format, value}) }

// Decode is the inverse of Encode. It refuses a newer format, which it could misread.
func Decode[T any](data []byte) (T, error) {
	var e envelope[T]
	err := json.Unmarshal(data, &e)
	if e.Format > Format {
		err = fmt.Errorf("it has storage format %d, and this statemill reads up to %d: upgrade it", e.Format, Format)
	} else if err != nil || e.Format < 1 {
		err = ErrCorrupt
	}
	return e.Value, err
}

// NewID returns a random ID that starts with prefix.
func NewID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:16]) }

var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// ValidID reports whether id can name a version, a run, a failure or a token.
func ValidID(id string) bool { return idPattern.MatchString(id) }

// Token describes a stored token. It never changes, and holds nothing of the secret.
type Token struct {
	Name       string          `json:"name"`
	Role       string          `json:"role"`
	Workspaces pattern.Pattern `json:"workspaces"`
	Created    time.Time       `json:"created"`
	// CreatedBy is the name of the token that made this one.
	CreatedBy string `json:"created_by"`
}
