// Package chaos checks statemill's promises against a record of what its clients and the platform
// saw. TestChaos makes such a record while it breaks a real cluster.
package chaos

import (
	"time"

	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// Span is when a client was waiting for an answer.
type Span struct{ Start, End time.Time }

// Kind says what a request asked for.
type Kind string

// The kinds.
const (
	ReadHead  Kind = "read the head"
	ReadLock  Kind = "read the lock"
	WriteHead Kind = "write"
	Lock      Kind = "lock"
	Unlock    Kind = "unlock"
	DeleteAll Kind = "delete the workspace"
)

// Outcome is what a client learned of its request.
type Outcome string

// The outcomes.
const (
	Done Outcome = "done"
	// Refused means that the Holder's lock was in the way.
	Refused Outcome = "refused"
	// Unknown means that the request may take effect at any time after its start, or never.
	Unknown Outcome = "unknown"
)

// State is a raw state. The zero value stands for a workspace that has none.
type State struct {
	Serial uint64
	Raw    string
}

// Request is one attempt to read or change a workspace's head or lock. A retry is another Request.
type Request struct {
	Span
	Kind    Kind
	Outcome Outcome
	// LockID is the lock that the request named.
	LockID string
	// State is what was written or read.
	State State
	// Holder is the lock that the answer named.
	Holder string
}

// Write is an acknowledged state that the platform must get. Its Span covers all retries.
type Write struct {
	Span
	State
	// Marker is a value that only this state holds.
	Marker string
}

// PastWrite is a state that was sent to be kept as history. Its Span covers all retries.
type PastWrite struct {
	Span
	ID, Raw string
	// Time is the version's own time, by which a deletion selects it.
	Time         time.Time
	Acknowledged bool
}

// Deletion takes the versions from before a time or, with the zero time, all. Its Span covers all retries.
type Deletion struct {
	Span
	Before time.Time
}

// Workspace is the record of one workspace.
type Workspace struct {
	Name       string
	Requests   []Request
	Writes     []Write
	PastWrites []PastWrite
	Deletions  []Deletion

	// The fields below are read after the run has ended. Holder is the ID of the backend's lock, and
	// Past has the raw state of each history version, by ID.
	Holder       string
	Past         map[string]string
	Published    []platformtest.Version
	PlatformLock platformtest.Lock
}

// History is the record of a run.
type History struct {
	Workspaces []*Workspace
	// Pauses are the moments at which a publisher was stopped for longer than its lease.
	Pauses []time.Time
}
