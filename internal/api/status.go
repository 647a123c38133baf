package api

import (
	"time"

	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/jsonstate"
)

// Workspace is a workspace's present condition.
type Workspace struct {
	Name events.Workspace `json:"name"`
	// Latest is the current version. Head is set if the http backend serves another.
	Latest *Version `json:"latest,omitempty"`
	Head   *Version `json:"head,omitempty"`
	// DeletedAtSource is set if the current version came from a key that its bucket no longer has.
	DeletedAtSource bool `json:"deleted_at_source,omitempty"`
	// Warning says why a followed bucket's state did not become the head.
	Warning string `json:"warning,omitempty"`
	Lock    *Lock  `json:"lock,omitempty"`
	// Damage is set if the ledger cannot give the head. Latest is then the blob store's newest live version.
	Damage string `json:"damage,omitempty"`
	// Unpublished counts the live versions that are waiting to be published, and Hold says why they are.
	Unpublished uint64 `json:"unpublished"`
	Hold        *Hold  `json:"hold,omitempty"`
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
	Queues  []Backlog `json:"queues"`
	Streams []Usage   `json:"streams"`
	// Failed counts the jobs that were given up.
	Failed int `json:"failed"`
	// Sources is for a token that covers every workspace.
	Sources []FollowedSource `json:"sources,omitempty"`
	Index   IndexStatus      `json:"index"`
	// MaxStateSize is the size of the largest state that the server accepts.
	MaxStateSize int64 `json:"max_state_size"`
}

// FollowedSource describes a bucket, or a pattern of the platform's workspaces, as of its last poll.
type FollowedSource struct {
	Source string `json:"source"`
	// LastPoll is when it was last listed without an error, and Workspaces how many that matched.
	LastPoll   time.Time `json:"last_poll,omitzero"`
	Workspaces int       `json:"workspaces"`
	// LagSeconds is the age of the oldest version that is known and not yet taken in.
	LagSeconds float64 `json:"lag_seconds"`
	// Errors counts what failed, and Messages describes the first few.
	Errors   int      `json:"errors"`
	Messages []string `json:"messages,omitempty"`
	// Notes say what was left out.
	Notes []string `json:"notes,omitempty"`
}

// Hold says why a workspace is not being published.
type Hold struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Stopped bool      `json:"stopped,omitempty"`
	Since   time.Time `json:"since"`
}

// Backlog describes the unfinished jobs in a queue.
type Backlog struct {
	Queue string `json:"queue"`
	Jobs  uint64 `json:"jobs"`
	// Oldest is when the oldest of them arrived.
	Oldest time.Time `json:"oldest,omitzero"`
}

// Usage is how full a stream is.
type Usage struct {
	Stream string `json:"stream"`
	Bytes  uint64 `json:"bytes"`
	Limit  int64  `json:"limit"`
}

// Failure is a job that was given up.
type Failure struct {
	ID        string           `json:"id"`
	Stage     string           `json:"stage"`
	Workspace events.Workspace `json:"workspace,omitzero"`
	VersionID string           `json:"version_id,omitempty"`
	Reason    string           `json:"reason"`
	Message   string           `json:"message"`
	Time      time.Time        `json:"time"`
}

// Want names a version whose JSON state another schema could improve.
type Want struct {
	jsonstate.Missing
	Workspace events.Workspace `json:"workspace"`
	VersionID string           `json:"version_id"`
	// Arrived is when a live version arrived, to the second. It is zero for history.
	Arrived time.Time `json:"arrived,omitzero"`
	// Position resumes a listing after this item.
	Position string `json:"-"`
}

// FetchMissingCommand fetches the schemas that stored versions lack.
const FetchMissingCommand = "statemill schemas fetch --missing"

// MissingSchema is a schema that stored versions lack.
type MissingSchema struct {
	Provider string `json:"provider"`
	// Version is empty if no pin says which is needed.
	Version string `json:"version,omitempty"`
	// Versions counts the state versions that lack it, and Partial those of them that no cached schema fits.
	Versions int `json:"versions"`
	Partial  int `json:"partial"`
	// Workspaces has those of the versions, in the order of a listing.
	Workspaces []events.Workspace `json:"-"`
}
