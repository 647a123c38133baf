package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/pkg/events"
	"github.com/statemill/statemill/pkg/schemacache"
)

// ImportSchemas caches the output of `terraform providers schema -json` on the server.
func (c *Client) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	query := url.Values{
		"pin": api.FormatLabels(opts.Pins), "source": {opts.Source},
		"replace": {strconv.FormatBool(opts.Replace)}, "unversioned": {strconv.FormatBool(opts.Unversioned)},
	}
	return singlePage[schemacache.Entry](ctx, c, request{method: http.MethodPost, path: "/v1/schemas", query: query, body: Bytes(dump)})
}

// DeleteSchema takes a provider version out of the server's cache.
func (c *Client) DeleteSchema(ctx context.Context, provider, version string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/schemas", query: url.Values{"release": {provider + "@" + version}}})
}

// Schemas lists what the server has cached.
func (c *Client) Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error] {
	return list[schemacache.Entry](ctx, c, "/v1/schemas", nil)
}

// MissingSchemas lists the schemas that stored versions lack, and for how many.
func (c *Client) MissingSchemas(ctx context.Context) ([]api.MissingSchema, error) {
	return singlePage[api.MissingSchema](ctx, c, request{method: http.MethodGet, path: "/v1/schemas/missing"})
}

// Wants lists each version that lacks a schema, once for each provider.
func (c *Client) Wants(ctx context.Context) iter.Seq2[api.Want, error] {
	return list[api.Want](ctx, c, "/v1/schemas/wants", nil)
}

// Fits is schemacache's Fits on the server, which does not keep the state.
func (c *Client) Fits(ctx context.Context, state []byte, only schemacache.Pins) ([]schemacache.Fit, error) {
	return singlePage[schemacache.Fit](ctx, c, request{method: http.MethodPost, path: "/v1/schemas/fits", query: url.Values{"pin": api.FormatLabels(only)}, body: Bytes(state)})
}

// VersionFits is Fits for a stored version.
func (c *Client) VersionFits(ctx context.Context, ws events.Workspace, id string, only schemacache.Pins) ([]schemacache.Fit, error) {
	return singlePage[schemacache.Fit](ctx, c, request{method: http.MethodGet, path: versionPath(ws, id) + "/fits", query: url.Values{"pin": api.FormatLabels(only)}})
}

// Rerender queues a version to be rendered again. A bulk one gives way to all other work.
func (c *Client) Rerender(ctx context.Context, ws events.Workspace, id string, bulk, notify bool) error {
	query := url.Values{"bulk": {strconv.FormatBool(bulk)}, "notify": {strconv.FormatBool(notify)}}
	return c.do(ctx, request{method: http.MethodPost, path: versionPath(ws, id) + "/rerender", query: query})
}

// SetPins replaces the provider versions that a workspace's new versions are assumed to use.
func (c *Client) SetPins(ctx context.Context, ws events.Workspace, pins schemacache.Pins) error {
	return c.do(ctx, request{method: http.MethodPut, path: workspacePath(ws) + "/pins", body: jsonBody(pins)})
}

// EndWant ends a want that no release can satisfy.
func (c *Client) EndWant(ctx context.Context, w api.Want) error {
	return c.do(ctx, request{method: http.MethodDelete, path: versionPath(w.Workspace, w.VersionID) + "/want", query: url.Values{"provider": {w.Provider}}})
}

// Fetcher returns what the server has for the fetcher of schemas.
func (c *Client) Fetcher(ctx context.Context) (api.Fetcher, error) {
	return call[api.Fetcher](ctx, c, request{method: http.MethodGet, path: "/v1/schemas/fetcher"})
}

// ReportFetching tells the server what the fetcher of schemas is doing.
func (c *Client) ReportFetching(ctx context.Context, report api.FetchReport) error {
	return c.do(ctx, request{method: http.MethodPut, path: "/v1/schemas/fetcher", body: jsonBody(report)})
}
