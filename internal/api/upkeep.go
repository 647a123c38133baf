package api

import (
	"context"
	"iter"
	"net/http"
	"net/url"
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

// deletion removes the versions before a time or, with the zero time, the whole workspace.
func deletion(ws events.Workspace, before time.Time, query url.Values) request {
	r := request{method: http.MethodDelete, path: workspacePath(ws), query: query}
	if !before.IsZero() {
		r.path += "/versions"
		query.Set("before", before.Format(time.RFC3339Nano))
	}
	return r
}

// PlanDeletion says what Delete would remove.
func (c *Client) PlanDeletion(ctx context.Context, ws events.Workspace, before time.Time) (Deletion, error) {
	return call[Deletion](ctx, c, deletion(ws, before, url.Values{"dry_run": {"true"}}))
}

// Delete removes the versions before a time or, with the zero time, the whole workspace. It refuses
// if that would take a version newer than the plan's.
func (c *Client) Delete(ctx context.Context, ws events.Workspace, before time.Time, plan Deletion) (Deletion, error) {
	return call[Deletion](ctx, c, deletion(ws, before, url.Values{"newest": {plan.Newest()}}))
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
}

// Verify checks every record and blob.
func (c *Client) Verify(ctx context.Context) iter.Seq2[Verified, error] {
	return lines[Verified](ctx, c, "/v1/verify", nil)
}
