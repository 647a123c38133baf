package api

import (
	"time"

	"github.com/statemill/statemill/internal/pattern"
	"github.com/statemill/statemill/pkg/events"
)

// Token describes a token. It holds nothing of the secret.
type Token struct {
	Name       string          `json:"name"`
	Role       string          `json:"role"`
	Workspaces pattern.Pattern `json:"workspaces"`
	Created    time.Time       `json:"created"`
	CreatedBy  string          `json:"created_by"`
}

// NewToken is the reply to making a token, and the only place where its secret is shown.
type NewToken struct {
	Token
	Secret string `json:"secret"`
}

// Deletion is what a deletion removes, or would.
type Deletion struct {
	// Versions are oldest first. Unpublished counts those that were waiting to be published.
	Versions    []Deleted `json:"versions"`
	Unpublished int       `json:"unpublished"`
	// Failures counts failed jobs. Those of ingest hold a refused event's state.
	Failures int `json:"failures"`
	// Orphans counts the raw states of writes that were cut short, which belong to no version.
	Orphans int `json:"orphans"`
	// Kept lists the versions that are old enough, and stay.
	Kept []Kept `json:"kept,omitempty"`
}

// Newest returns the ID of the newest version that goes, or "".
func (d Deletion) Newest() string {
	if len(d.Versions) == 0 {
		return ""
	}
	return d.Versions[len(d.Versions)-1].ID
}

// Deleted is a version that a deletion removes.
type Deleted struct {
	ID     string    `json:"id"`
	Serial uint64    `json:"serial"`
	Time   time.Time `json:"time"`
	Size   int64     `json:"size"`
}

// Kept is a version that a deletion leaves.
type Kept struct {
	ID  string `json:"id"`
	Why string `json:"why"`
}

// Verified is the result of checking a workspace or, with no workspace, the schemas, tokens and failed jobs.
type Verified struct {
	Workspace events.Workspace `json:"workspace,omitzero"`
	Versions  int              `json:"versions"`
	Findings  []Finding        `json:"findings,omitempty"`
}

// Finding is something that a check noticed. Unless it is Damage, nothing is lost.
type Finding struct {
	VersionID string `json:"version_id,omitempty"`
	Damage    bool   `json:"damage"`
	Message   string `json:"message"`
	// Command ends the finding.
	Command string `json:"command"`
	// Repaired is set in the reply to a repair that ended the finding.
	Repaired bool `json:"repaired,omitempty"`
}
