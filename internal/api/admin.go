package api

import (
	"time"

	"github.com/statemill/statemill/pkg/events"
)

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
	// Keys is on verify's last line, if the store is encrypted.
	Keys []KeyUse `json:"keys,omitempty"`
}

// KeyUse says how much is encrypted with one key.
type KeyUse struct {
	// Key is the key's public half. It is empty for the blobs that are not encrypted.
	Key   string `json:"key"`
	Blobs int    `json:"blobs"`
	// Current is set for the key that new blobs get.
	Current bool `json:"current"`
}

// Rekeyed is how far a change of key has got.
type Rekeyed struct {
	// Key is the new key's public half.
	Key            string `json:"key"`
	Workspaces     int    `json:"workspaces"`
	WorkspacesDone int    `json:"workspaces_done"`
	// Encrypted and Unchanged count the blobs so far.
	Encrypted int `json:"encrypted"`
	Unchanged int `json:"unchanged"`
	// Left says why blobs since the previous line could not be read.
	Left []string `json:"left,omitempty"`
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
