// Package api holds the bodies of the HTTP API, and the CLI's client for it. docs/api.md describes both ends.
package api

import (
	"time"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Error is the body of a reply that is not a success.
type Error struct {
	Status int `json:"-"`
	// Code is stable. Message is for people.
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Page is part of a listing. Next, if set, is the `after` parameter for the following page.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

// Written is the reply to a write.
type Written struct {
	Outcome   ingest.Outcome   `json:"outcome"`
	Workspace events.Workspace `json:"workspace"`
	ID        string           `json:"id"`
	Serial    uint64           `json:"serial"`
	Message   string           `json:"message,omitempty"`
}

// Version is a version's record, and how far it has got.
type Version struct {
	catalog.Version
	Live    bool    `json:"live"`
	Render  Render  `json:"render"`
	Publish Publish `json:"publish"`
}

// RenderStatus says whether a version has JSON state.
type RenderStatus string

// The statuses of a render.
const (
	RenderPending RenderStatus = "pending"
	Rendered      RenderStatus = "rendered"
	// RenderUnsupported is for encrypted state, and a format that is too new.
	RenderUnsupported RenderStatus = "unsupported"
	RenderFailed      RenderStatus = "failed"
)

// Render describes a version's JSON state, or says why there is none.
type Render struct {
	Status    RenderStatus        `json:"status"`
	Fidelity  jsonstate.Fidelity  `json:"fidelity,omitempty"`
	Resources int                 `json:"resources"`
	Missing   []jsonstate.Missing `json:"missing,omitempty"`
	Reason    string              `json:"reason,omitempty"`
	Message   string              `json:"message,omitempty"`
}

// PublishStatus says where a version is on its way to the platform.
type PublishStatus string

// The statuses of publishing.
const (
	// PublishOff is for history, and for a workspace that no publisher covers.
	PublishOff PublishStatus = "off"
	// PublishQueued is waiting its turn, and PublishWaiting for the reason given.
	PublishQueued  PublishStatus = "queued"
	PublishWaiting PublishStatus = "waiting"
	// PublishStopped needs an operator. PublishBlocked is behind a version that does.
	PublishStopped PublishStatus = "stopped"
	PublishBlocked PublishStatus = "blocked"
	Published      PublishStatus = "published"
	PublishAdopted PublishStatus = "adopted"
	PublishSkipped PublishStatus = "skipped"
	// PublishSuperseded was not yet published when the platform's state was adopted.
	PublishSuperseded PublishStatus = "superseded"
)

// Publish describes a version's way to the platform.
type Publish struct {
	Status     PublishStatus `json:"status"`
	PlatformID string        `json:"platform_id,omitempty"`
	WithJSON   bool          `json:"with_json,omitempty"`
	Reason     string        `json:"reason,omitempty"`
	Message    string        `json:"message,omitempty"`
}

// Workspace is a workspace's present condition.
type Workspace struct {
	Name events.Workspace `json:"name"`
	// Latest is the head or, with no head, the newest history.
	Latest *Version `json:"latest,omitempty"`
	Lock   *Lock    `json:"lock,omitempty"`
	// Unpublished counts the live versions that are waiting to be published, and Hold says why they are.
	Unpublished uint64       `json:"unpublished"`
	Hold        *ledger.Hold `json:"hold,omitempty"`
}

// Lock describes the holder of a workspace's lock.
type Lock struct {
	ID        string    `json:"id"`
	Who       string    `json:"who"`
	Operation string    `json:"operation"`
	Created   time.Time `json:"created"`
}

// Status is the pipeline's present condition.
type Status struct {
	Queues  []ledger.Backlog `json:"queues"`
	Streams []ledger.Usage   `json:"streams"`
	// Failed counts the jobs that were given up.
	Failed int `json:"failed"`
}
