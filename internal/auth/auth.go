// Package auth decides what a token may do.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"

	"github.com/statemill/statemill/internal/pattern"
)

// Right is something that a route needs.
type Right int

// The rights.
const (
	// List covers records and status, and redacted state.
	List Right = 1 << iota
	// Read covers state with its secrets.
	Read
	// Write covers locks and new versions.
	Write
	// Schemas covers the schema cache and pins.
	Schemas
	// Admin covers everything else.
	Admin
)

// Grant is what a token may do.
type Grant struct {
	// Name identifies the token in logs.
	Name       string
	Rights     Right
	Workspaces pattern.Pattern
}

// Has reports whether the grant includes a right.
func (g Grant) Has(right Right) bool { return g.Rights&right == right }

// ErrUnknown means that a token is not one of ours.
var ErrUnknown = errors.New("the token is missing or not valid: send it as a Bearer token, or as the Basic password")

// Tokens checks tokens.
type Tokens struct{ admin [sha256.Size]byte }

// New returns a checker that knows the admin token.
func New(adminToken string) *Tokens { return &Tokens{admin: sha256.Sum256([]byte(adminToken))} }

// Check returns a token's grant, or ErrUnknown.
func (t *Tokens) Check(_ context.Context, token string) (Grant, error) {
	digest := sha256.Sum256([]byte(token))
	if token == "" || subtle.ConstantTimeCompare(digest[:], t.admin[:]) != 1 {
		return Grant{}, ErrUnknown
	}
	return Grant{Name: "admin", Rights: List | Read | Write | Schemas | Admin, Workspaces: "*"}, nil
}
