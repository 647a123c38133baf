package auth

import (
	"context"
	"crypto/subtle"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/statemill/statemill/internal/blobstore"
	"github.com/statemill/statemill/internal/record"
)

const (
	// RevocationDelay is the longest that a revoked token goes on working on another replica.
	RevocationDelay = 5 * time.Second
	// An unknown token may be new, so it causes a listing of the store, but at most this often.
	minListingInterval = 250 * time.Millisecond
)

// Tokens keeps tokens in a blob store, and checks them against a copy in memory.
type Tokens struct {
	adminKey string
	blobs    *blobstore.Store
	table    atomic.Pointer[table]
	listing  singleflight.Group
	// revoked is when this replica last revoked a token.
	revoked atomic.Pointer[time.Time]
}

// table is the result of one listing of the tokens. read is when the listing began.
type table struct {
	read   time.Time
	tokens map[string]record.Token
	err    error
}

// New returns the tokens in blobs, and an admin token that needs no blob store.
func New(adminToken string, blobs *blobstore.Store) *Tokens {
	t := &Tokens{adminKey: keyOf(adminToken), blobs: blobs}
	t.table.Store(&table{})
	t.revoked.Store(&time.Time{})
	return t
}

// Check returns a token's grant, or ErrUnknown. If the blob store cannot say whether a token has been
// revoked, its error is returned.
func (t *Tokens) Check(ctx context.Context, secret string) (Grant, error) {
	key, now := keyOf(secret), time.Now()
	if secret != "" && subtle.ConstantTimeCompare([]byte(key), []byte(t.adminKey)) == 1 {
		return Grant{Name: adminName, Rights: rights[RoleAdmin], Workspaces: "*"}, nil
	}
	if !strings.HasPrefix(secret, secretPrefix) {
		return Grant{}, ErrUnknown
	}
	current := t.table.Load()
	token, known := current.tokens[key]
	if !known || current.err != nil || now.Sub(current.read) >= RevocationDelay || !current.read.After(*t.revoked.Load()) {
		for current.read.Before(now) {
			select {
			case <-t.listing.DoChan("", func() (any, error) { return nil, t.refresh(context.WithoutCancel(ctx)) }):
				current = t.table.Load()
			case <-ctx.Done():
				return Grant{}, ctx.Err()
			}
		}
		if current.err != nil {
			return Grant{}, current.err
		}
		token, known = current.tokens[key]
		if !known {
			return Grant{}, ErrUnknown
		}
	}
	return Grant{Name: token.Name, Rights: rights[Role(token.Role)], Workspaces: token.Workspaces}, nil
}

func (t *Tokens) refresh(ctx context.Context) error {
	old := t.table.Load()
	time.Sleep(minListingInterval - time.Since(old.read))
	fresh := &table{read: time.Now()}
	fresh.tokens, _, fresh.err = t.load(ctx, old.tokens)
	if fresh.err != nil {
		fresh.tokens = old.tokens
	}
	t.table.Store(fresh)
	return fresh.err
}
