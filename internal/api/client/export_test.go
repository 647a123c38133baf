package client

import "net/http"

// SetTransport lets a test answer requests without a socket, which synctest's clock requires.
func (c *Client) SetTransport(transport http.RoundTripper) { c.http.Transport = transport }
