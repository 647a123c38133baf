package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/statemill/statemill/internal/api/pattern"
)

// SignIn describes the identity provider through which people sign in.
type SignIn struct {
	Issuer, ClientID, ClientSecret string
	// RedirectURL is where the provider sends the browser back.
	RedirectURL string
	Scopes      []string
	GroupsClaim string
	// Groups has the workspaces that each group may see.
	Groups map[string]pattern.Set
}

// Attempt is the secret of one sign-in, which the browser keeps until it comes back. The state, the
// nonce and the PKCE verifier are all derived from it.
type Attempt string

func (a Attempt) derive(purpose string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(purpose+" "+string(a))))
}

func (s SignIn) client(provider *oidc.Provider) *oauth2.Config {
	scopes := slices.DeleteFunc(slices.Clone(s.Scopes), func(scope string) bool { return scope == oidc.ScopeOpenID })
	return &oauth2.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, RedirectURL: s.RedirectURL,
		Endpoint: provider.Endpoint(), Scopes: append([]string{oidc.ScopeOpenID}, scopes...),
	}
}

// BeginSignIn returns the provider's page to send the browser to.
func (t *Tokens) BeginSignIn(ctx context.Context, s SignIn) (address string, _ Attempt, _ error) {
	provider, err := t.issuers.get(ctx, s.Issuer)
	if err != nil {
		return "", "", err
	}
	attempt := Attempt(rand.Text())
	return s.client(provider).AuthCodeURL(attempt.derive("state"), oidc.Nonce(attempt.derive("nonce")), oauth2.S256ChallengeOption(attempt.derive("verifier"))), attempt, nil
}

// FinishSignIn starts a session for the person whom the provider has sent back with a state and a code.
func (t *Tokens) FinishSignIn(ctx context.Context, s SignIn, attempt Attempt, state, code string, length time.Duration) (Session, error) {
	if attempt == "" || state != attempt.derive("state") {
		return Session{}, fmt.Errorf("%w: this sign-in did not begin in this browser, or took too long", ErrIdentity)
	}
	person, err := t.identify(withIssuerClient(ctx), s, attempt, code)
	if err != nil {
		return Session{}, err
	}
	name := person.first("email", "preferred_username", "sub")
	var scope pattern.Set
	for _, group := range person.values(s.GroupsClaim) {
		scope = append(scope, s.Groups[group]...)
	}
	if len(scope) == 0 {
		return Session{}, fmt.Errorf("%w: the claim %q of %s has no group that --sign-in-group names", ErrNoAccess, s.GroupsClaim, name)
	}
	return t.startSession(ctx, "person:"+name, scope, length, nil)
}

// identify redeems a code, and returns the person's claims.
func (t *Tokens) identify(ctx context.Context, s SignIn, attempt Attempt, code string) (claims, error) {
	provider, err := t.issuers.get(ctx, s.Issuer)
	if err != nil {
		return nil, err
	}
	token, err := s.client(provider).Exchange(ctx, code, oauth2.VerifierOption(attempt.derive("verifier")))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return nil, fmt.Errorf("%w: the provider did not take its code (%s %.80s)", ErrIdentity, refusal.Response.Status, refusal.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrIssuer, err)
	}
	idToken, _ := token.Extra("id_token").(string)
	person, err := t.issuers.verify(ctx, s.Issuer, s.ClientID, idToken)
	switch {
	case err != nil:
		return nil, err
	case person.first("nonce") != attempt.derive("nonce"):
		return nil, fmt.Errorf("%w: it is from another sign-in", ErrIdentity)
	case person[s.GroupsClaim] != nil || provider.UserInfoEndpoint() == "":
		return person, nil
	}
	// Some providers, such as GitLab, give a person's groups only when asked.
	var more claims
	info, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err == nil {
		err = info.Claims(&more)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: reading the person's groups: %.300s", ErrIssuer, err.Error())
	}
	if !slices.Equal(more.values("sub"), person.values("sub")) {
		return nil, fmt.Errorf("%w: the provider described someone else", ErrIdentity)
	}
	return more, nil
}
