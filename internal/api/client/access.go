package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/statemill/statemill/internal/api"
)

func post[T any](ctx context.Context, c *Client, path string, value any) (T, error) {
	return call[T](ctx, c, request{method: http.MethodPost, path: path, body: jsonBody(value)})
}

// CreateToken makes a token.
func (c *Client) CreateToken(ctx context.Context, token api.Token) (api.NewToken, error) {
	return post[api.NewToken](ctx, c, "/v1/tokens", token)
}

// Tokens lists the stored tokens.
func (c *Client) Tokens(ctx context.Context) iter.Seq2[api.Token, error] {
	return list[api.Token](ctx, c, "/v1/tokens", nil)
}

// RevokeToken removes the token with a name.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/tokens/" + url.PathEscape(name)})
}

// Exchange gets a short-lived token for an identity token. The client needs no token of its own.
func (c *Client) Exchange(ctx context.Context, idToken string) (api.NewToken, error) {
	return post[api.NewToken](ctx, c, "/v1/tokens/exchange", api.Exchange{IDToken: idToken})
}

// CreateTrustRule makes a trust rule.
func (c *Client) CreateTrustRule(ctx context.Context, rule api.TrustRule) (api.TrustRule, error) {
	return post[api.TrustRule](ctx, c, "/v1/trust", rule)
}

// TrustRules lists the trust rules.
func (c *Client) TrustRules(ctx context.Context) iter.Seq2[api.TrustRule, error] {
	return list[api.TrustRule](ctx, c, "/v1/trust", nil)
}

// DeleteTrustRule removes the trust rule with a name.
func (c *Client) DeleteTrustRule(ctx context.Context, name string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: "/v1/trust/" + url.PathEscape(name)})
}
