package platform

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
)

// Workspace is a workspace as the platform reported it.
type Workspace struct {
	ID string
	// Org is empty if the reply did not name it.
	Org, Name string
	// CurrentID is empty if the reply named no current version, which not every server does.
	CurrentID string
	// Dir is where in its configuration the workspace's runs take place.
	Dir  string
	Lock Lock
}

// Lock is a workspace's lock. It has no ID, and every user of one token is the same holder.
type Lock struct {
	Held bool
	// HolderID is a user's, team's or run's ID, and HolderName its name. Either may be empty.
	HolderID, HolderName string
	// Reason is what the holder gave. It is someone else's text.
	Reason string
}

// IsAnonymous reports whether nothing shows that a held lock is not statemill's. A run's lock never is.
func (l Lock) IsAnonymous() bool {
	return l.Held && l.Reason == "" && !strings.HasPrefix(l.HolderID, "run-")
}

// Workspace reads a workspace by name.
func (c *Client) Workspace(ctx context.Context, org, name string) (Workspace, error) {
	const action = "read the workspace"
	path := "organizations/" + url.PathEscape(org) + "/workspaces/" + url.PathEscape(name)
	w, err := c.workspaceCall(ctx, action, http.MethodGet, path+"?include=locked_by", nil)
	if Status(err) == http.StatusBadRequest {
		// Not every release can include the holder.
		w, err = c.workspaceCall(ctx, action, http.MethodGet, path, nil)
	}
	w.Org = cmp.Or(w.Org, org)
	return w, err
}

// lockRequest gives the reason twice: the documentation puts it at the top, go-tfe among the attributes.
type lockRequest struct {
	Reason string `json:"reason"`
	Data   struct {
		Type       string `json:"type"`
		Attributes struct {
			Reason string `json:"reason"`
		} `json:"attributes"`
	} `json:"data"`
}

// Lock locks a workspace and returns it. If anyone holds the lock, even this token, Status is 409.
func (c *Client) Lock(ctx context.Context, workspaceID, reason string) (Workspace, error) {
	body := &lockRequest{Reason: reason}
	body.Data.Attributes.Reason = reason
	return c.workspaceCall(ctx, "lock the workspace", http.MethodPost, workspacePath(workspaceID, "actions/lock"), body)
}

// Unlock releases a lock that this token holds. It never forces. A 409 does not mean that the
// workspace is unlocked: read it to find out.
func (c *Client) Unlock(ctx context.Context, workspaceID string) error {
	return c.call(ctx, "unlock the workspace", func() error {
		_, err := c.api.Workspaces.Unlock(ctx, workspaceID)
		return err
	})
}

func workspacePath(id, rest string) string { return "workspaces/" + url.PathEscape(id) + "/" + rest }

type relation struct{ Data struct{ ID string } }

// workspaceResource is decoded here because go-tfe's Workspace has no locked-reason.
type workspaceResource struct {
	ID         string
	Attributes struct {
		Name         string
		Locked       bool
		LockedReason string `json:"locked-reason"`
		Dir          string `json:"working-directory"`
	}
	Relationships struct {
		Organization relation
		LockedBy     relation `json:"locked-by"`
		Current      relation `json:"current-state-version"`
	}
}

func (r workspaceResource) workspace() Workspace {
	attributes, related := r.Attributes, r.Relationships
	return Workspace{
		ID: r.ID, Org: related.Organization.Data.ID, Name: attributes.Name, Dir: attributes.Dir, CurrentID: related.Current.Data.ID,
		Lock: Lock{Held: attributes.Locked, HolderID: related.LockedBy.Data.ID, Reason: attributes.LockedReason},
	}
}

func (c *Client) workspaceCall(ctx context.Context, action, method, path string, body any) (Workspace, error) {
	var doc struct {
		Data     workspaceResource
		Included []struct {
			ID         string
			Attributes struct{ Name, Username string }
		}
	}
	if err := c.decode(ctx, action, method, path, body, &doc); err != nil {
		return Workspace{}, err
	}
	if doc.Data.ID == "" {
		return Workspace{}, newError(action, errNotAPI)
	}
	w := doc.Data.workspace()
	for _, included := range doc.Included {
		if included.ID == w.Lock.HolderID {
			w.Lock.HolderName = cmp.Or(included.Attributes.Username, included.Attributes.Name)
		}
	}
	return w, nil
}
