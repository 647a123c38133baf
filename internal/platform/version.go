package platform

import (
	"cmp"
	"context"
	"iter"
	"net/http"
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

func (c *Client) versionCall(ctx context.Context, action string, request func() (*tfe.StateVersion, error)) (v Version, err error) {
	err = c.call(ctx, action, func() error {
		sv, err := request()
		if err != nil {
			return err
		}
		if v = newVersion(sv); v.ID == "" {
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
	case v.hadState():
		return v, true, nil
	}
	var newest Version
	for v, err := range c.Versions(ctx, w.Org, w.Name) {
		if err != nil {
			return Version{}, false, err
		}
		// Pages come in no stated order, and times can tie.
		if v.hadState() && (newest.ID == "" || cmp.Or(v.CreatedAt.Compare(newest.CreatedAt), cmp.Compare(v.Serial, newest.Serial)) > 0) {
			newest = v
		}
	}
	return newest, newest.ID != "", nil
}

func (v Version) hadState() bool { return v.Status != Pending && v.Status != Discarded }

// Versions lists a workspace's state versions, in the platform's order. A version can repeat if
// another arrives between two pages. The sequence ends at the first error.
func (c *Client) Versions(ctx context.Context, org, name string) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		for number := 1; number > 0; {
			page, err := c.VersionPage(ctx, org, name, number)
			if err != nil {
				yield(Version{}, err)
				return
			}
			for _, v := range page.Items {
				if !yield(v, nil) {
					return
				}
			}
			number = page.Next
		}
	}
}
