package api

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"net/url"

	"github.com/statemill/statemill/internal/auth"
)

// NewToken is the reply to making a token, and the only place where its secret is shown.
type NewToken struct {
	auth.Token
	Secret string `json:"secret"`
}

// CreateToken makes a token with a name, a role and a pattern.
func (c *Client) CreateToken(ctx context.Context, token auth.Token) (NewToken, error) {
	body, err := json.Marshal(token)
	if err != nil {
		return NewToken{}, err
	}
	return call[NewToken](ctx, c, request{method: http.MethodPost, path: "/v1/tokens", body: Bytes(body)})
}

// Tokens lists the stored tokens.
func (c *Client) Tokens(ctx context.Context) iter.Seq2[auth.Token, error] {
	return list[auth.Token](ctx, c, "/v1/tokens", nil)
}

// RevokeToken removes the token with a name.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/tokens/" + url.PathEscape(name)})
}
