package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/internal/record"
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
)

// NewSecret returns the text of a new token. It has 128 random bits, so a fast hash is enough to store it.
func NewSecret() string { return secretPrefix + rand.Text() }

// keyOf names a token's blob by its hash, so that one listing tells which tokens are valid.
func keyOf(secret string) string {
	return fmt.Sprintf("%s%x.json", tokensDir, sha256.Sum256([]byte(secret)))
}

// load reads the tokens by key, except those already known. A record that cannot be decoded is left
// out, and so grants nothing; its error is in damage.
func (t *Tokens) load(ctx context.Context, known map[string]record.Token) (tokens map[string]record.Token, damage map[string]error, err error) {
	keys, err := t.blobs.List(ctx, tokensDir)
	if err != nil {
		return nil, nil, err
	}
	tokens, damage = make(map[string]record.Token, len(keys)), map[string]error{}
	for _, key := range keys {
		if token, ok := known[key]; ok {
			tokens[key] = token
			continue
		}
		data, err := t.blobs.Get(ctx, key)
		if errors.Is(err, fs.ErrNotExist) {
			continue // It has just been revoked.
		}
		if err != nil {
			return nil, nil, err
		}
		if token, err := record.Decode[record.Token](data); err == nil {
			tokens[key] = token
		} else {
			damage[key] = fmt.Errorf("reading blob %s: %w", key, err)
		}
	}
	return tokens, damage, nil
}

// List returns the stored tokens by name, and an error for each record that is damaged.
func (t *Tokens) List(ctx context.Context) (tokens []record.Token, damage []error, err error) {
	stored, byKey, err := t.load(ctx, nil)
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		damage = append(damage, byKey[key])
	}
	return slices.SortedFunc(maps.Values(stored), func(a, b record.Token) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), a.Created.Compare(b.Created))
	}), damage, err
}

// DeleteDamaged removes the records that are damaged, which already grant nothing.
func (t *Tokens) DeleteDamaged(ctx context.Context) error {
	_, damage, err := t.load(ctx, nil)
	for key, cause := range damage {
		if err == nil && errors.Is(cause, record.ErrCorrupt) {
			err = t.blobs.Delete(ctx, key)
		}
	}
	return err
}

// Create stores a token, and returns its secret, which nothing can show again.
func (t *Tokens) Create(ctx context.Context, token record.Token) (secret string, err error) {
	_, err = pattern.Parse(string(token.Workspaces))
	if err = cmp.Or(Role(token.Role).check(), err); err != nil {
		return "", fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	if !record.ValidID(token.Name) || token.Name == adminName {
		return "", fmt.Errorf("%w: its name must be 1 to 64 letters, digits, - and _, and not %q", ErrInvalid, adminName)
	}
	stored, _, err := t.List(ctx)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(stored, func(other record.Token) bool { return other.Name == token.Name }) {
		return "", ErrTaken
	}
	data, err := record.Encode(token)
	if err != nil {
		return "", err
	}
	secret = NewSecret()
	return secret, t.blobs.Put(ctx, keyOf(secret), data)
}

// Revoke removes the token with a name, or both if two were made at the same moment. It takes effect
// here at once, and elsewhere within RevocationDelay.
func (t *Tokens) Revoke(ctx context.Context, name string) error {
	stored, _, err := t.load(ctx, nil)
	if err != nil {
		return err
	}
	err = ErrNotFound
	for key, token := range stored {
		if token.Name != name {
			continue
		}
		if err = t.blobs.Delete(ctx, key); err != nil {
			break
		}
	}
	now := time.Now()
	t.revoked.Store(&now)
	return err
}
