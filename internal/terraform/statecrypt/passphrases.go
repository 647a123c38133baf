package statecrypt

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"errors"
	"fmt"
	"hash"
	"io"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"github.com/statemill/statemill/internal/helpers/recent"
)

const (
	maxPassphrases = 100
	maxFileSize    = 1 << 20
	// KeptKeys is how many derived keys stay in memory, at least. Most versions have a salt, and so a key, of their own.
	KeptKeys = 32_768
)

var hashes = map[string]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New}

// Passphrases decrypts states. It is safe for concurrent use.
type Passphrases struct {
	all []string
	// lastFit has, by lineage, the passphrase to try first.
	lastFit *recent.Map[string, int]
	keys    *recent.Map[string, []byte]
	// slots leaves half of the processors to other work.
	slots    *semaphore.Weighted
	deriving singleflight.Group
}

// ReadPassphrases reads one from each line that is not blank.
func ReadPassphrases(file io.Reader) (*Passphrases, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxFileSize:
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileSize>>20)
	case !utf8.Valid(text), slices.Contains(text, 0):
		return nil, errors.New("it is not text; save it as UTF-8")
	}
	var exact, trimmed []string
	// OpenTofu composes every string in its configuration.
	for line := range strings.FieldsFuncSeq(norm.NFC.String(string(text)), func(r rune) bool { return r == '\n' || r == '\r' }) {
		bare := strings.TrimSpace(line)
		if bare == "" || slices.Contains(exact, line) {
			continue
		}
		if exact = append(exact, line); len(exact) > maxPassphrases {
			return nil, fmt.Errorf("it has more passphrases than the limit of %d", maxPassphrases)
		}
		// Spaces around a passphrase may be part of it, or a slip that nobody sees.
		if bare != line {
			trimmed = append(trimmed, bare)
		}
	}
	if exact == nil {
		return nil, errors.New("it has no passphrase; put one on each line")
	}
	return &Passphrases{
		all: append(exact, trimmed...), lastFit: recent.New[string, int](KeptKeys), keys: recent.New[string, []byte](KeptKeys),
		slots: semaphore.NewWeighted(int64(max(1, runtime.GOMAXPROCS(0)/2))),
	}, nil
}

// Fingerprint identifies the passphrases, in any order. Without the secret, it is of no use for guessing them.
func (p *Passphrases) Fingerprint(secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "statemill passphrases %q", slices.Sorted(slices.Values(p.all)))
	return fmt.Sprintf("%.16x", mac.Sum(nil))
}

// digest gives every key in a map the same small size.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:])
}

// derive returns the key for passphrase number n.
func (p *Passphrases) derive(ctx context.Context, n int, d derivation) ([]byte, error) {
	id := digest(fmt.Sprint(n, d))
	if key, found := p.keys.Get(id); found {
		return key, nil
	}
	if err := p.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.slots.Release(1)
	key, err, _ := p.deriving.Do(id, func() (any, error) {
		if key, found := p.keys.Get(id); found {
			return key, nil
		}
		key, err := pbkdf2.Key(hashes[d.Hash], p.all[n], d.Salt, d.Iterations, d.KeyLength)
		if err == nil {
			p.keys.Put(id, key)
		}
		return key, err
	})
	return key.([]byte), err
}
