// Package chaos checks statemill's promises against a record of what its clients and the platform
// saw. TestChaos makes such a record while it breaks a real cluster.
package chaos

import (
	"time"

	"github.com/statemill/statemill/internal/platform/platformtest"
)

// Span is when a client was waiting for an answer, across all its retries, or when something lasted.
type Span struct{ Start, End time.Time }

// Write is a state that was acknowledged.
type Write struct {
	Span
	Serial uint64
	Raw    []byte
	// Marker is a value that only this state holds.
	Marker string
	// Queued is set for an event sent through NATS, whose acknowledgement precedes its commit.
	Queued bool
}

// Read is an answer about the head. With no state, Serial is 0.
type Read struct {
	Span
	Serial uint64
	Raw    []byte
}

// LockPeriod is a time in which a client certainly held the backend's lock: from the grant to its first
// request to unlock.
type LockPeriod struct {
	Span
	ID string
}

// Workspace is the record of one workspace.
type Workspace struct {
	Name        string
	Writes      []Write
	Reads       []Read
	LockPeriods []LockPeriod

	// The fields below are read after the run has ended. Holder is the ID of the backend's lock.
	Holder       string
	Published    []platformtest.Version
	PlatformLock platformtest.Lock
}

// History is the record of a run.
type History struct {
	Workspaces []*Workspace
	// Pauses are the moments at which a publisher was stopped for longer than its lease.
	Pauses []time.Time
}
