package api

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/statemill/statemill/internal/ingest"
	"github.com/statemill/statemill/pkg/events"
)

// AddHistory stores a past version, to be rendered in bulk whatever p.Queue says. Sending it again
// changes nothing.
func (c *Client) AddHistory(ctx context.Context, p ingest.Past, state Body) (Written, error) {
	query := url.Values{
		"id": {p.ID}, "time": {p.Time.UTC().Format(time.RFC3339Nano)},
		"source": {string(p.Source.Kind)}, "source_id": {p.Source.ID}, "run_id": {p.RunID},
	}
	for address, version := range p.Pins {
		query.Add("pin", address+"="+version)
	}
	return call[Written](ctx, c, request{method: http.MethodPost, path: workspacePath(p.Workspace) + "/history", query: query, body: state})
}

// Known lists the IDs of a workspace's versions, newest first. It is much cheaper than Versions.
func (c *Client) Known(ctx context.Context, ws events.Workspace) iter.Seq2[ingest.Known, error] {
	return list[ingest.Known](ctx, c, workspacePath(ws)+"/known", url.Values{"limit": {"1000"}})
}
