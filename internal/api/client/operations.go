package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
)

// Status returns the pipeline's condition.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return call[api.Status](ctx, c, request{method: http.MethodGet, path: "/v1/status"})
}

// Resume lets a stopped workspace publish again.
func (c *Client) Resume(ctx context.Context, ws events.Workspace) error {
	return c.do(ctx, request{method: http.MethodPost, path: workspacePath(ws) + "/resume"})
}

// Skip leaves a version unpublished, and resumes its workspace.
func (c *Client) Skip(ctx context.Context, ws events.Workspace, id string) error {
	return c.do(ctx, request{method: http.MethodPost, path: versionPath(ws, id) + "/skip"})
}

// Waiting returns the live versions that are still to be published, newest first.
func (c *Client) Waiting(ctx context.Context, ws events.Workspace) (waiting []api.Version, _ error) {
	for v, err := range c.Versions(ctx, ws) {
		switch v.Publish.Status {
		case api.PublishQueued, api.PublishWaiting, api.PublishStopped, api.PublishBlocked:
			waiting = append(waiting, v)
		case api.PublishSkipped, api.PublishUnknown:
		default:
			if err != nil || v.Live {
				return waiting, err
			}
		}
	}
	return waiting, nil
}

// Failures lists the jobs that were given up.
func (c *Client) Failures(ctx context.Context) iter.Seq2[api.Failure, error] {
	return list[api.Failure](ctx, c, "/v1/failures", nil)
}

// RetryFailure runs a failed job again.
func (c *Client) RetryFailure(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodPost, path: "/v1/failures/" + url.PathEscape(id) + "/retry"})
}

// DiscardFailure forgets a failed job.
func (c *Client) DiscardFailure(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/failures/" + url.PathEscape(id)})
}

// Selection is the versions of a workspace from before a time, or the one with an ID. With neither, it is the whole workspace.
type Selection struct {
	Workspace events.Workspace
	Before    time.Time
	ID        string
}

func (s Selection) deletion(query url.Values) request {
	r := request{method: http.MethodDelete, path: workspacePath(s.Workspace), query: query}
	switch {
	case s.ID != "":
		r.path = versionPath(s.Workspace, s.ID)
	case !s.Before.IsZero():
		r.path += "/versions"
		query.Set("before", s.Before.Format(time.RFC3339Nano))
	}
	return r
}

// PlanDeletion says what Delete would remove.
func (c *Client) PlanDeletion(ctx context.Context, s Selection) (api.Deletion, error) {
	return call[api.Deletion](ctx, c, s.deletion(url.Values{"dry_run": {"true"}}))
}

// Delete removes a selection. It refuses if that would take a version newer than the plan's.
func (c *Client) Delete(ctx context.Context, s Selection, plan api.Deletion) (api.Deletion, error) {
	return call[api.Deletion](ctx, c, s.deletion(url.Values{"newest": {plan.Newest()}}))
}

// Verify checks every record and blob.
func (c *Client) Verify(ctx context.Context) iter.Seq2[api.Verified, error] {
	return lines[api.Verified](ctx, c, request{method: http.MethodGet, path: "/v1/verify"})
}

// Repair ends the findings that it can, in one workspace or, given the zero one, everywhere.
func (c *Client) Repair(ctx context.Context, ws events.Workspace, acceptLoss bool) iter.Seq2[api.Verified, error] {
	r := request{method: http.MethodPost, path: "/v1/repair", query: url.Values{"accept_loss": {strconv.FormatBool(acceptLoss)}}}
	if ws != (events.Workspace{}) {
		r.path = workspacePath(ws) + "/repair"
	}
	return lines[api.Verified](ctx, c, r)
}

// Rekey encrypts everything with the server's first key, and yields its progress.
func (c *Client) Rekey(ctx context.Context) iter.Seq2[api.Rekeyed, error] {
	return lines[api.Rekeyed](ctx, c, request{method: http.MethodPost, path: "/v1/rekey"})
}
