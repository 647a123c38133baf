package record

import "time"

// Head is a workspace's current version and lock. Every ledger entry holds a whole Head, so one read
// gives both as they were at the same moment.
type Head struct {
	// Version is the newest live version, or nil.
	Version *Version `json:"version,omitempty"`
	Lock    *Lock    `json:"lock,omitempty"`
}

// Lock is Terraform's description of a lock, under Terraform's own field names.
type Lock struct {
	ID        string
	Operation string
	Info      string
	Who       string
	Version   string
	Created   time.Time
	Path      string
}
