package auth_test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statemill/statemill/internal/api/pattern"
	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/record"
)

// countingBackend counts a folder's listings, and can make them fail.
type countingBackend struct {
	blobstore.Backend
	listings atomic.Int64
	down     atomic.Bool
}

var errDown = errors.New("down")

func (b *countingBackend) Scan(ctx context.Context, q blobstore.Query) iter.Seq2[string, error] {
	b.listings.Add(1)
	if b.down.Load() {
		return func(yield func(string, error) bool) { yield("", errDown) }
	}
	return b.Backend.Scan(ctx, q)
}

// withTwoReplicas runs a test on a fake clock, with two checkers on one store.
func withTwoReplicas(t *testing.T, test func(t *testing.T, store *countingBackend, here, there *auth.Tokens)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := &countingBackend{Backend: blobstore.NewFolder(t.TempDir())}
		test(t, store, auth.New("first", blobstore.New(store)), auth.New("first", blobstore.New(store)))
	})
}

func create(t *testing.T, tokens *auth.Tokens, name string) string {
	t.Helper()
	secret, err := tokens.Create(t.Context(), record.Token{Name: name, Grants: []record.Grant{{Role: "read", Workspaces: "acme"}}})
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(time.Microsecond) // The fake clock would otherwise stand still.
	return secret
}

func wantCheck(t *testing.T, tokens *auth.Tokens, secret string, want error) {
	t.Helper()
	if _, err := tokens.Check(t.Context(), secret); !errors.Is(err, want) {
		t.Errorf("Check = %v, want %v", err, want)
	}
}

func TestANewTokenWorksEverywhereAtOnceAndARevokedOneSoonStops(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, _ *countingBackend, here, there *auth.Tokens) {
		other := create(t, here, "other")
		wantCheck(t, there, other, nil)
		secret := create(t, here, "ci")
		for _, replica := range []*auth.Tokens{here, there} {
			if grant, err := replica.Check(t.Context(), secret); err != nil || grant.Name != "ci" || !slices.Equal(grant.Scope(auth.Read), pattern.Set{"acme"}) || len(grant.Scope(auth.Write)) > 0 {
				t.Errorf("Check = %+v, %v", grant, err)
			}
		}
		if err := here.Revoke(t.Context(), "ci"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Microsecond)
		wantCheck(t, here, secret, auth.ErrUnknown)
		time.Sleep(auth.RevocationDelay)
		wantCheck(t, there, secret, auth.ErrUnknown)
		wantCheck(t, there, other, nil)
		if err := here.Revoke(t.Context(), "ci"); !errors.Is(err, auth.ErrNotFound) {
			t.Errorf("a second Revoke = %v", err)
		}
	})
}

func TestRequestsDoNotEachCostAListing(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *countingBackend, here, there *auth.Tokens) {
		secret := create(t, here, "ci")
		store.listings.Store(0)
		for range 1000 {
			wantCheck(t, there, secret, nil)
			wantCheck(t, there, "first", nil)
			wantCheck(t, there, "", auth.ErrUnknown)
			time.Sleep(time.Millisecond)
		}
		if n := store.listings.Load(); n != 1 {
			t.Errorf("a second of valid requests took %d listings", n)
		}
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() { wantCheck(t, there, auth.NewSecret(), auth.ErrUnknown) })
			time.Sleep(time.Millisecond)
		}
		wg.Wait()
		if n := store.listings.Load(); n > 7 {
			t.Errorf("a second of wrong tokens took %d listings", n)
		}
	})
}

func TestAnOutageDoesNotExtendATokensValidity(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *countingBackend, here, _ *auth.Tokens) {
		secret := create(t, here, "ci")
		wantCheck(t, here, secret, nil)
		store.down.Store(true)
		time.Sleep(auth.RevocationDelay)
		wantCheck(t, here, secret, errDown)
		wantCheck(t, here, "first", nil)
		store.down.Store(false)
		time.Sleep(time.Microsecond)
		wantCheck(t, here, secret, nil)
	})
}

func TestOnlyAHashIsStored(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *countingBackend, here, there *auth.Tokens) {
		secret, blobs := create(t, here, "ci"), blobstore.New(store)
		keys, err := blobs.List(t.Context(), "")
		if err != nil || len(keys) != 1 {
			t.Fatal(keys, err)
		}
		data, err := blobs.Get(t.Context(), keys[0])
		if err != nil || bytes.Contains(bytes.ToUpper(append(data, keys[0]...)), []byte(strings.TrimPrefix(secret, "sm_"))) {
			t.Errorf("%s holds %s, %v", keys[0], data, err)
		}
		// One damaged record does not affect the other tokens.
		if err := blobs.Put(t.Context(), "tokens/damaged.json", []byte("{")); err != nil {
			t.Fatal(err)
		}
		wantCheck(t, there, secret, nil)
		if tokens, damage, err := here.List(t.Context()); len(tokens) != 1 || len(damage) != 1 || err != nil {
			t.Errorf("List = %v, %v, %v", tokens, damage, err)
		}
	})
}

func TestInvalidTokensAreNotCreated(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, _ *countingBackend, here, _ *auth.Tokens) {
		create(t, here, "ci")
		type request struct {
			Name, Role string
			Workspaces pattern.Pattern
		}
		for token, want := range map[request]error{
			{Name: "ci", Role: "read", Workspaces: "*"}:     auth.ErrTaken,
			{Name: "admin", Role: "read", Workspaces: "*"}:  auth.ErrInvalid,
			{Name: "a\nb", Role: "read", Workspaces: "*"}:   auth.ErrInvalid,
			{Name: "new", Role: "root", Workspaces: "*"}:    auth.ErrInvalid,
			{Name: "new", Role: "read"}:                     auth.ErrInvalid,
			{Name: "new", Role: "read", Workspaces: "a/[b"}: auth.ErrInvalid,
		} {
			if _, err := here.Create(t.Context(), record.Token{Name: token.Name, Grants: []record.Grant{{Role: token.Role, Workspaces: token.Workspaces}}}); !errors.Is(err, want) {
				t.Errorf("Create(%+v) = %v, want %v", token, err, want)
			}
		}
	})
}
