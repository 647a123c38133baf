package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/retry"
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

// AwaitPublish returns once nothing more will happen to a version without an operator. It tells waits of each new reason for a delay.
func (c *Client) AwaitPublish(ctx context.Context, ws events.Workspace, id string, waits func(why string)) (v api.Version, err error) {
	lastReason := ""
	_, err = retry.Poll(ctx, retry.Policy{First: 5 * time.Millisecond, Max: time.Second}, func() (_ bool, err error) {
		v, err = c.Version(ctx, ws, id)
		waiting := v.Publish.Status == api.PublishWaiting
		if waiting && !v.Render.Pending() && v.Publish.Reason != lastReason {
			waits(v.Publish.Message)
			lastReason = v.Publish.Reason
		}
		return !waiting && !v.Render.Pending() && v.Publish.Status != api.PublishQueued, err
	})
	return v, err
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

// SkipWaiting skips the versions that Waiting lists, and returns those that it did. It goes newest
// first, so that the workspace stays stopped until the last.
func (c *Client) SkipWaiting(ctx context.Context, ws events.Workspace) (skipped []api.Version, _ error) {
	waiting, err := c.Waiting(ctx, ws)
	for n := 0; err == nil && n < len(waiting); n++ {
		if err = c.Skip(ctx, ws, waiting[n].ID); err == nil {
			skipped = waiting[:n+1]
		}
	}
	return skipped, err
}

// Failures lists the jobs that were given up.
func (c *Client) Failures(ctx context.Context) iter.Seq2[api.Failure, error] {
	return list[api.Failure](ctx, c, "/v1/failures", nil)
}

// RetryFailure runs a failed job again.
func (c *Client) RetryFailure(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodPost, path: "/v1/failures/" + url.PathEscape(id) + "/retry"})
}

// RetryFailures runs every failed job again. It goes oldest first, so that a workspace's refused events keep their order.
func (c *Client) RetryFailures(ctx context.Context) (retried, total int, _ error) {
	failures, err := iters.Collect(c.Failures(ctx))
	slices.SortFunc(failures, func(a, b api.Failure) int { return a.Time.Compare(b.Time) })
	var errs []error
	for _, f := range failures {
		if err := c.RetryFailure(ctx, f.ID); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", f.ID, err))
		}
	}
	return len(failures) - len(errs), len(failures), errors.Join(append(errs, err)...)
}

// DiscardFailure forgets a failed job.
func (c *Client) DiscardFailure(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/failures/" + url.PathEscape(id)})
}

// Deletion selects the versions of a workspace from before a time, or the one with an ID. With neither, it is the whole workspace.
type Deletion struct {
	api.Ref
	Before time.Time
	// Plan is set by PlanDeletion.
	Plan api.Deletion
}

// IsWhole reports whether the workspace itself goes.
func (d Deletion) IsWhole() bool { return d.Before.IsZero() && d.ID == "" }

// HasWork reports whether the plan removes anything.
func (d Deletion) HasWork() bool {
	return d.IsWhole() || len(d.Plan.Versions)+d.Plan.Failures+d.Plan.Orphans > 0
}

func (d Deletion) request(query url.Values) request {
	r := request{method: http.MethodDelete, path: workspacePath(d.Workspace), query: query}
	switch {
	case d.ID != "":
		r.path = versionPath(d.Workspace, d.ID)
	case !d.Before.IsZero():
		r.path += "/versions"
		query.Set("before", d.Before.Format(time.RFC3339Nano))
	}
	return r
}

// PlanDeletion returns d with what Delete would remove.
func (c *Client) PlanDeletion(ctx context.Context, d Deletion) (_ Deletion, err error) {
	d.Plan, err = call[api.Deletion](ctx, c, d.request(url.Values{"dry_run": {"true"}}))
	return d, err
}

// Delete refuses if it would take a version newer than the plan's. The result's Kept has only what the plan did not keep.
func (c *Client) Delete(ctx context.Context, d Deletion) (api.Deletion, error) {
	done, err := call[api.Deletion](ctx, c, d.request(url.Values{"newest": {d.Plan.Newest()}}))
	done.Kept = slices.DeleteFunc(done.Kept, func(kept api.Kept) bool { return slices.Contains(d.Plan.Kept, kept) })
	return done, err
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
