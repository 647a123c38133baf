package platform

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// VersionStatus says how far a state version has got.
type VersionStatus string

// The statuses that publishing meets. Old versions can also have lost their data.
const (
	Pending   VersionStatus = "pending"
	Finalized VersionStatus = "finalized"
	Discarded VersionStatus = "discarded"
)

// Deleted reports whether the version has lost its data, for now or for good.
func (s VersionStatus) Deleted() bool { return strings.HasSuffix(string(s), "_deleted") }

// Version is a state version on the platform. Its lineage and checksum cannot be read back.
type Version struct {
	ID        string
	Serial    int64
	Status    VersionStatus
	CreatedAt time.Time
	RunID     string
	// CreatedBy is a user's ID. It, Commit and CommitURL may be empty.
	CreatedBy, Commit, CommitURL string
	// Raw and JSON are where to download the state, and the others where to upload it. Each may be empty.
	Raw, JSON, RawUpload, JSONUpload Link
}

// versionResource is decoded here because go-tfe's StateVersion has no created-by.
type versionResource struct {
	ID         string
	Attributes struct {
		Serial     int64
		Status     VersionStatus
		CreatedAt  time.Time `json:"created-at"`
		Raw        string    `json:"hosted-state-download-url"`
		JSON       string    `json:"hosted-json-state-download-url"`
		RawUpload  string    `json:"hosted-state-upload-url"`
		JSONUpload string    `json:"hosted-json-state-upload-url"`
		Commit     string    `json:"vcs-commit-sha"`
		CommitURL  string    `json:"vcs-commit-url"`
	}
	Relationships struct {
		Run       relation
		CreatedBy relation `json:"created-by"`
	}
}

func (r versionResource) version() Version {
	a, related := r.Attributes, r.Relationships
	unstated := Finalized // Releases that take content inline have no status.
	if a.RawUpload != "" {
		unstated = Pending
	}
	return Version{
		ID: r.ID, Serial: a.Serial, Status: cmp.Or(a.Status, unstated), CreatedAt: a.CreatedAt,
		RunID: related.Run.Data.ID, CreatedBy: related.CreatedBy.Data.ID, Commit: a.Commit, CommitURL: a.CommitURL,
		Raw: newLink(a.Raw), JSON: newLink(a.JSON), RawUpload: newLink(a.RawUpload), JSONUpload: newLink(a.JSONUpload),
	}
}

func (c *Client) versionCall(ctx context.Context, action, method, path string, body any) (Version, error) {
	var doc struct{ Data versionResource }
	if err := c.decode(ctx, action, method, path, body, &doc); err != nil {
		return Version{}, err
	}
	if doc.Data.ID == "" {
		return Version{}, newError(action, errNotAPI)
	}
	return doc.Data.version(), nil
}

// Version reads one state version.
func (c *Client) Version(ctx context.Context, id string) (Version, error) {
	return c.versionCall(ctx, "read the state version", http.MethodGet, "state-versions/"+url.PathEscape(id), nil)
}

// Current returns the version that holds w's state, and false if it has none. It passes over a
// version whose state never arrived.
func (c *Client) Current(ctx context.Context, w Workspace) (Version, bool, error) {
	v, err := c.versionCall(ctx, "read the current state version", http.MethodGet, workspacePath(w.ID, "current-state-version"), nil)
	switch {
	case Status(err) == http.StatusNotFound && w.CurrentID == "":
		// With a CurrentID, a 404 means that the token may not read state.
		return Version{}, false, nil
	case err != nil:
		return Version{}, false, err
	case v.HadState():
		return v, true, nil
	}
	versions, err := c.Versions(ctx, w.Org, w.Name, time.Time{})
	newest := slices.IndexFunc(versions, Version.HadState)
	if newest < 0 {
		return Version{}, false, err
	}
	return versions[newest], true, nil
}

// Newest is Current for a caller that may have written a version under the lock that it holds. On HCP
// Terraform such a version becomes current only at the unlock, and until then only the listing has it.
func (c *Client) Newest(ctx context.Context, w Workspace) (Version, error) {
	current, _, err := c.Current(ctx, w)
	if err != nil {
		return Version{}, err
	}
	versions, err := c.Versions(ctx, w.Org, w.Name, current.CreatedAt)
	if newest := slices.IndexFunc(versions, Version.HadState); newest >= 0 && !versions[newest].CreatedAt.Before(current.CreatedAt) {
		return versions[newest], err
	}
	return current, err
}

// HadState reports whether the version's state ever arrived.
func (v Version) HadState() bool { return v.Status != Pending && v.Status != Discarded }
