package auth_test

import (
	"errors"
	"testing"
	"time"

	"github.com/statemill/statemill/internal/server/auth"
	"github.com/statemill/statemill/internal/store/blobstore"
	"github.com/statemill/statemill/internal/store/record"
)

func TestAnExpiredTokenKeepsItsAccessForTheGraceOnly(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *countingBackend, here, there *auth.Tokens) {
		secret, err := here.Create(t.Context(), record.Token{Name: "ci", Grants: []record.Grant{{Role: "write", Workspaces: "*"}}, Expires: time.Now().Add(3 * time.Hour)})
		must(t, err)
		time.Sleep(time.Second)
		var used time.Time
		for _, pause := range []time.Duration{0, time.Hour, time.Minute} {
			if time.Sleep(pause); pause != time.Minute {
				used = time.Now()
			}
			wantCheck(t, there, secret, nil)
		}
		listed, _, err := here.List(t.Context())
		if err != nil || used.Sub(listed[0].LastUsed).Abs() > time.Second {
			t.Errorf("List = %+v, %v", listed, err)
		}
		for _, grants := range []int{1, 0} {
			time.Sleep(auth.ExpiryGrace - time.Hour)
			if access, err := there.Check(t.Context(), secret); !errors.Is(err, auth.ErrExpired) || len(access.Grants) != grants {
				t.Errorf("Check = %+v, %v", access, err)
			}
			time.Sleep(time.Hour)
		}
		must(t, here.Revoke(t.Context(), "ci"))
		if keys, err := blobstore.New(store).List(t.Context(), ""); len(keys) > 0 || err != nil {
			t.Errorf("%v is left, %v", keys, err)
		}
	})
}

func TestASessionEndsWithItsTimeItsTokenOrSignOut(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, store *countingBackend, here, there *auth.Tokens) {
		signIn := func(token string) string {
			session, err := here.SignInWithToken(t.Context(), token, time.Hour)
			must(t, err)
			access, err := there.Check(t.Context(), session.Secret)
			if err != nil || len(access.Scope(auth.List)) != 1 || len(access.Scope(auth.Read)) != 0 {
				t.Errorf("Check = %+v, %v", access, err)
			}
			return session.Secret
		}
		revoked, signedOut, old := signIn(create(t, here, "ci")), signIn("first"), signIn("first")
		if _, err := here.SignInWithToken(t.Context(), old, time.Hour); !errors.Is(err, auth.ErrNoAccess) {
			t.Errorf("a session renewed itself: %v", err)
		}
		must(t, errors.Join(here.Revoke(t.Context(), "ci"), here.SignOut(t.Context(), signedOut)))
		create(t, here, "ci")
		wantCheck(t, here, signedOut, auth.ErrUnknown)
		time.Sleep(auth.RevocationDelay)
		wantCheck(t, there, revoked, auth.ErrUnknown)
		wantCheck(t, there, signedOut, auth.ErrUnknown)
		wantCheck(t, auth.New("a new admin token", blobstore.New(store)), old, auth.ErrUnknown)
		wantCheck(t, there, old, nil)
		time.Sleep(time.Hour)
		wantCheck(t, there, old, auth.ErrExpired)

		time.Sleep(auth.ExpiryGrace)
		signIn("first")
		if keys, err := blobstore.New(store).List(t.Context(), "logins/"); len(keys) != 1 || err != nil {
			t.Errorf("the logins are %v, %v", keys, err)
		}
	})
}
