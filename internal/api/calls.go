package api

import (
	"bytes"
	"context"
	"io"
	"iter"
	"net/http"
	"net/url"

	"github.com/statemill/statemill/internal/catalog"
	"github.com/statemill/statemill/pkg/events"
)

// Latest stands for a version's ID: the head or, with no head, the newest history.
const Latest = "latest"

func workspacePath(ws events.Workspace) string { return "/v1/workspaces/" + ws.String() }

func versionPath(ws events.Workspace, id string) string {
	return workspacePath(ws) + "/versions/" + url.PathEscape(id)
}

// Bytes is a Body in memory.
func Bytes(data []byte) Body { return func() (io.Reader, error) { return bytes.NewReader(data), nil } }

// Persist sends a persist event.
func (c *Client) Persist(ctx context.Context, event events.Persist) (Written, error) {
	state := event.State
	event.State = nil
	header, err := event.Encode()
	if err != nil {
		return Written{}, err
	}
	return call[Written](ctx, c, request{method: http.MethodPost, path: "/v1/events", body: func() (io.Reader, error) {
		return io.MultiReader(bytes.NewReader(header), bytes.NewReader(state)), nil
	}})
}

// Adopt makes the platform's current version, whose raw state is given, the head and the cursor.
func (c *Client) Adopt(ctx context.Context, ws events.Workspace, platformID, runID string, state Body) (Written, error) {
	query := url.Values{"platform_id": {platformID}, "run_id": {runID}}
	return call[Written](ctx, c, request{method: http.MethodPost, path: workspacePath(ws) + "/adopt", query: query, body: state})
}

// Workspaces lists the workspaces that the token may see.
func (c *Client) Workspaces(ctx context.Context) iter.Seq2[Workspace, error] {
	return list[Workspace](ctx, c, "/v1/workspaces", nil)
}

// Workspace returns one workspace.
func (c *Client) Workspace(ctx context.Context, ws events.Workspace) (Workspace, error) {
	return call[Workspace](ctx, c, request{method: http.MethodGet, path: workspacePath(ws)})
}

// Versions lists a workspace's versions, newest first.
func (c *Client) Versions(ctx context.Context, ws events.Workspace) iter.Seq2[Version, error] {
	return list[Version](ctx, c, workspacePath(ws)+"/versions", nil)
}

// Version returns one version.
func (c *Client) Version(ctx context.Context, ws events.Workspace, id string) (Version, error) {
	return call[Version](ctx, c, request{method: http.MethodGet, path: versionPath(ws, id)})
}

// Raw streams a version's raw state.
func (c *Client) Raw(ctx context.Context, ws events.Workspace, id string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: versionPath(ws, id) + "/raw"})
}

// JSON streams a version's JSON state.
func (c *Client) JSON(ctx context.Context, ws events.Workspace, id string, redact bool) (io.ReadCloser, error) {
	r := request{method: http.MethodGet, path: versionPath(ws, id) + "/json"}
	if redact {
		r.query = url.Values{"redact": {"true"}}
	}
	return c.open(ctx, r)
}

// Report streams the report on a version's JSON state.
func (c *Client) Report(ctx context.Context, ws events.Workspace, id string) (io.ReadCloser, error) {
	return c.open(ctx, request{method: http.MethodGet, path: versionPath(ws, id) + "/report"})
}

// Status returns the pipeline's condition.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, request{method: http.MethodGet, path: "/v1/status"})
}

// Resume lets a stopped workspace publish again.
func (c *Client) Resume(ctx context.Context, ws events.Workspace) error {
	return c.do(ctx, request{method: http.MethodPost, path: workspacePath(ws) + "/resume"})
}

// Skip leaves a version unpublished, and resumes its workspace.
func (c *Client) Skip(ctx context.Context, ws events.Workspace, id string) error {
	return c.do(ctx, request{method: http.MethodPost, path: versionPath(ws, id) + "/skip"})
}

// Failures lists the jobs that were given up.
func (c *Client) Failures(ctx context.Context) iter.Seq2[catalog.Failure, error] {
	return list[catalog.Failure](ctx, c, "/v1/failures", nil)
}

// RetryFailure runs a failed job again.
func (c *Client) RetryFailure(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodPost, path: "/v1/failures/" + url.PathEscape(id) + "/retry"})
}

// DiscardFailure forgets a failed job.
func (c *Client) DiscardFailure(ctx context.Context, id string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/failures/" + url.PathEscape(id)})
}
