package platform

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	tfe "github.com/hashicorp/go-tfe"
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
	// CreatedBy is a user's ID. It, Commit and CommitURL come only in a listing, and may be empty.
	CreatedBy, Commit, CommitURL string
	// Raw and JSON are where to download the state, and the others where to upload it. Each may be empty.
	Raw, JSON, RawUpload, JSONUpload Link
}

func newVersion(sv *tfe.StateVersion) Version {
	v := Version{
		ID: sv.ID, Serial: sv.Serial, CreatedAt: sv.CreatedAt,
		Status: VersionStatus(sv.Status),
		Raw:    newLink(sv.DownloadURL), JSON: newLink(sv.JSONDownloadURL),
		RawUpload: newLink(sv.UploadURL), JSONUpload: newLink(sv.JSONUploadURL),
	}
	if sv.Run != nil {
		v.RunID = sv.Run.ID
	}
	switch {
	case v.Status != "":
	case v.RawUpload.Offered():
		v.Status = Pending
	default:
		v.Status = Finalized // Releases that take content inline have no status.
	}
	return v
}

// versionResource is decoded here because go-tfe's StateVersion has no created-by.
type versionResource struct {
	ID         string
	Attributes struct {
		Serial     int64
		Status     tfe.StateVersionStatus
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
	a := r.Attributes
	v := newVersion(&tfe.StateVersion{
		ID: r.ID, Serial: a.Serial, Status: a.Status, CreatedAt: a.CreatedAt,
		DownloadURL: a.Raw, JSONDownloadURL: a.JSON, UploadURL: a.RawUpload, JSONUploadURL: a.JSONUpload,
	})
	v.RunID, v.CreatedBy, v.Commit, v.CommitURL = r.Relationships.Run.Data.ID, r.Relationships.CreatedBy.Data.ID, a.Commit, a.CommitURL
	return v
}

func (c *Client) versionCall(ctx context.Context, action string, request func() (*tfe.StateVersion, error)) (v Version, err error) {
	err = c.call(ctx, action, func() error {
		sv, err := request()
		if err != nil {
			return err
		}
		v = newVersion(sv)
		if v.ID == "" {
			return errNotAPI
		}
		return nil
	})
	return v, err
}

// Version reads one state version.
func (c *Client) Version(ctx context.Context, id string) (Version, error) {
	return c.versionCall(ctx, "read the state version", func() (*tfe.StateVersion, error) {
		return c.api.StateVersions.Read(ctx, id)
	})
}

// Current returns the version that holds w's state, and false if it has none. It passes over a
// version whose state never arrived.
func (c *Client) Current(ctx context.Context, w Workspace) (Version, bool, error) {
	v, err := c.versionCall(ctx, "read the current state version", func() (*tfe.StateVersion, error) {
		return c.api.StateVersions.ReadCurrent(ctx, w.ID)
	})
	switch {
	case Status(err) == http.StatusNotFound && !w.HasState:
		// With HasState, a 404 means that the token may not read state.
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
