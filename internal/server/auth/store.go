package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/store/record"
)

// adminName is the name of the token that is a setting, and is not stored.
const adminName = "admin"

// Why a token cannot be made or revoked.
var (
	ErrInvalid  = errors.New("cannot make the token")
	ErrTaken    = errors.New("another token has that name; revoke it first, or choose another")
	ErrNotFound = errors.New("no stored token has that name; `statemill tokens list` shows them")
)

const (
	secretPrefix = "sm_"
	tokensDir    = "tokens/"
	usesDir      = "token-uses/"
	// useInterval is how often a replica stores that a token has been used.
	useInterval = time.Hour
)

// NewSecret returns the text of a new token. It has 128 random bits, so a fast hash is enough to store it.
func NewSecret() string { return secretPrefix + rand.Text() }

// keyOf names a token's blob by its hash, so that one listing tells which tokens are valid.
func keyOf(secret string) string {
	return fmt.Sprintf("%s%x.json", tokensDir, sha256.Sum256([]byte(secret)))
}

func useKey(tokenKey string) string { return usesDir + path.Base(tokenKey) }

// noteUse never fails a request: if the store takes no writes, the time is stored an hour later.
func (t *Tokens) noteUse(ctx context.Context, key string) {
	now := time.Now()
	if last, found := t.used.LoadOrStore(key, now); found && (now.Sub(last.(time.Time)) < useInterval || !t.used.CompareAndSwap(key, last, now)) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = put(ctx, t.blobs, useKey(key), now.UTC().Truncate(time.Second))
}

// Listed is a stored token. LastUsed is zero if no use is known.
type Listed struct {
	record.Token
	LastUsed time.Time
}

// List returns the stored tokens by name, and an error for each record that is damaged.
func (t *Tokens) List(ctx context.Context) (tokens []Listed, damage []error, _ error) {
	stored, byKey, errTokens := load[record.Token](ctx, t.blobs, tokensDir, nil)
	uses, _, errUses := load[time.Time](ctx, t.blobs, usesDir, nil)
	for key, token := range stored {
		tokens = append(tokens, Listed{token, uses[useKey(key)]})
	}
	slices.SortFunc(tokens, func(a, b Listed) int { return cmp.Or(strings.Compare(a.Name, b.Name), a.Created.Compare(b.Created)) })
	return tokens, sortedByKey(byKey), cmp.Or(errTokens, errUses)
}

// Create stores a token, and returns its secret, which nothing can show again.
func (t *Tokens) Create(ctx context.Context, token record.Token) (secret string, err error) {
	switch err := checkGrants(token.Grants); {
	case err != nil:
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	case !record.ValidID(token.Name) || token.Name == adminName:
		return "", fmt.Errorf("%w: its name must be 1 to 64 letters, digits, - and _, and not %q", ErrInvalid, adminName)
	case !token.Expires.IsZero() && !token.Expires.After(time.Now()):
		return "", fmt.Errorf("%w: it would have expired already, by the server's clock", ErrInvalid)
	}
	stored, _, err := load[record.Token](ctx, t.blobs, tokensDir, nil)
	if err != nil {
		return "", err
	}
	for _, other := range stored {
		if other.Name == token.Name {
			return "", ErrTaken
		}
	}
	secret = NewSecret()
	return secret, put(ctx, t.blobs, keyOf(secret), token)
}

// Revoke removes the token with a name, or both if two were made at the same moment. It takes effect
// here at once, and elsewhere within RevocationDelay.
func (t *Tokens) Revoke(ctx context.Context, name string) error {
	stored, _, err := load[record.Token](ctx, t.blobs, tokensDir, nil)
	if err != nil {
		return err
	}
	defer t.noteRevocation()
	result := ErrNotFound
	for key, token := range stored {
		if token.Name != name {
			continue
		}
		if result = cmp.Or(t.blobs.Delete(ctx, key), t.blobs.Delete(ctx, useKey(key))); result != nil {
			break
		}
	}
	return result
}
