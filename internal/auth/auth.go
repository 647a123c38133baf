// Package auth decides what a token may do.
package auth

import (
	"errors"
	"fmt"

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
	// Outputs covers the current version's outputs, with their secrets.
	Outputs
)

// AnyToken is what a route needs if every role may use it.
const AnyToken Right = 0

// Role is a named set of rights.
type Role string

// The roles.
const (
	RoleRedacted Role = "redacted"
	RoleOutputs  Role = "outputs"
	RoleRead     Role = "read"
	RoleWrite    Role = "write"
	RoleSchemas  Role = "schemas"
	RoleAdmin    Role = "admin"
)

// rights has no entry for a role that only a later release knows, which therefore grants nothing.
var rights = map[Role]Right{
	RoleRedacted: List,
	RoleOutputs:  Outputs,
	RoleRead:     List | Outputs | Read,
	RoleWrite:    List | Outputs | Read | Write, // Terraform reads the state before it writes.
	RoleSchemas:  List | Schemas,
	RoleAdmin:    List | Outputs | Read | Write | Schemas | Admin,
}

func (r Role) check() error {
	if rights[r] == 0 {
		return fmt.Errorf("%.40q is not a role: want redacted, outputs, read, write, schemas or admin", r)
	}
	return nil
}

// Grant is what a token may do.
type Grant struct {
	// Name identifies the token in logs.
	Name       string
	Rights     Right
	Workspaces pattern.Pattern
}

// Has reports whether the grant includes a right.
func (g Grant) Has(right Right) bool { return g.Rights&right == right }

// Everywhere reports whether the grant covers every workspace that there can be.
func (g Grant) Everywhere() bool { return g.Workspaces.MatchesAll() }

// ErrUnknown means that a token is not one of ours.
var ErrUnknown = errors.New("the token is missing or not valid: send it as a Bearer token, or as the Basic password")
