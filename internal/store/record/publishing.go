package record

import "time"

// Outcome says why a live version needs no more publishing.
type Outcome string

// The outcomes.
const (
	// Published means that statemill sent the version.
	Published Outcome = "published"
	// Adopted means that the version came from the platform.
	Adopted Outcome = "adopted"
	// Skipped means that an operator chose not to send it.
	Skipped Outcome = "skipped"
)

// Receipt records that a live version needs no more publishing. Cursors are rebuilt from receipts.
type Receipt struct {
	Outcome Outcome   `json:"outcome"`
	Time    time.Time `json:"time"`
	// PlatformID is the platform's ID for the version.
	PlatformID string `json:"platform_id,omitempty"`
	// WithJSON is true if JSON state went with the raw state. If not, Note says why.
	WithJSON bool   `json:"with_json,omitempty"`
	Note     string `json:"note,omitempty"`
}

// Cursor is how far a workspace has been published.
type Cursor struct {
	// Number is the last live version that needs no more publishing. Seq is a position in the ledger
	// at or before that version, from which to search for the next.
	Number uint64 `json:"number,omitempty"`
	Seq    uint64 `json:"seq,omitempty"`
	// Last is the version last published or adopted, which the platform should have as its current one.
	Last *PlatformVersion `json:"last,omitempty"`
	// WithoutJSON sums up the receipts, up to Number, of the versions that were published without JSON state.
	WithoutJSON WithoutJSON `json:"without_json,omitzero"`
	// Hold says why the version after Number has not been published.
	Hold *Hold `json:"hold,omitempty"`
	// Owner is the worker that may publish, until LeaseEnd.
	Owner    string    `json:"owner,omitempty"`
	LeaseEnd time.Time `json:"lease_end,omitzero"`
	// InDoubt is set while the platform may hold a lock or a version of ours that is not recorded here.
	InDoubt bool `json:"in_doubt,omitempty"`
	// AnnouncedStop is the Since of the stop that was last announced as an event, until its end is too.
	AnnouncedStop time.Time `json:"announced_stop,omitzero"`
	// Rebuilt is set once the cursor has been checked against every receipt, as a new cursor must be.
	Rebuilt bool `json:"rebuilt,omitempty"`
}

// WithoutJSON counts versions, and describes the last of them.
type WithoutJSON struct {
	Versions int    `json:"versions"`
	LastID   string `json:"last_id"`
	Serial   uint64 `json:"last_serial"`
	Message  string `json:"message"`
}

// Lease returns the fields that hold the cursor's lease.
func (c *Cursor) Lease() (owner *string, end *time.Time) { return &c.Owner, &c.LeaseEnd }

// Stopped reports whether publishing waits for an operator.
func (c *Cursor) Stopped() bool { return c.Hold != nil && c.Hold.Stopped }

// MayHoldLock reports whether the platform may have a lock of ours. An owner that never released
// its lease may have died at any step.
func (c *Cursor) MayHoldLock() bool { return c.InDoubt || c.Owner != "" }

// PlatformVersion identifies a state version on the platform.
type PlatformVersion struct {
	PlatformID string `json:"platform_id"`
	SHA256     string `json:"sha256"`
	Serial     uint64 `json:"serial"`
	Lineage    string `json:"lineage"`
}

// OnPlatform describes the version as the platform has it under an ID.
func (v Version) OnPlatform(id string) *PlatformVersion {
	return &PlatformVersion{PlatformID: id, SHA256: v.SHA256, Serial: v.Serial, Lineage: v.Lineage}
}

// ReasonDeleting is the hold that a deletion puts on its workspace.
const ReasonDeleting = "deleting"

// Hold is a reason why a workspace is not being published.
type Hold struct {
	// Reason is a stable code, such as diverged. Message explains it and says what to do.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Stopped is true if nothing more happens until an operator acts.
	Stopped bool      `json:"stopped,omitempty"`
	Since   time.Time `json:"since"`
}
