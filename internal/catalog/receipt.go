package catalog

import (
	"context"
	"time"
)

// Outcome is how a live version left the queue for the platform.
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

func receiptKey(v Version) string {
	return workspaceDir(v.Workspace) + "receipts/" + escape(v.ID) + ".json"
}

// PutReceipt stores a version's receipt.
func (c *Catalog) PutReceipt(ctx context.Context, v Version, r Receipt) error {
	return put(ctx, c, receiptKey(v), r)
}

// Receipt returns a version's receipt, or nil if it has none.
func (c *Catalog) Receipt(ctx context.Context, v Version) (*Receipt, error) {
	return optional(get[Receipt](ctx, c, receiptKey(v)))
}
