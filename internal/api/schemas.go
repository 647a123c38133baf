package api

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/statemill/statemill/pkg/schemacache"
)

// ImportSchemas caches the output of `terraform providers schema -json` on the server.
func (c *Client) ImportSchemas(ctx context.Context, dump []byte, opts schemacache.ImportOptions) ([]schemacache.Entry, error) {
	query := url.Values{
		"source":      {opts.Source},
		"replace":     {strconv.FormatBool(opts.Replace)},
		"unversioned": {strconv.FormatBool(opts.Unversioned)},
	}
	for address, version := range opts.Pins {
		query.Add("pin", address+"="+version)
	}
	page, err := call[Page[schemacache.Entry]](ctx, c, request{method: http.MethodPost, path: "/v1/schemas", query: query, body: Bytes(dump)})
	return page.Items, err
}

// Schemas lists what the server has cached.
func (c *Client) Schemas(ctx context.Context) iter.Seq2[schemacache.Entry, error] {
	return list[schemacache.Entry](ctx, c, "/v1/schemas", nil)
}
