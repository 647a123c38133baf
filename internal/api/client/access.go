package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"os"
	"time"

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

// GitHubIdentity asks GitHub Actions' runner for the job's identity token, which Exchange takes.
func GitHubIdentity(ctx context.Context, audience string) (string, error) {
	address, err := url.Parse(os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"))
	if err != nil || address.Host == "" {
		return "", errors.New("there is no identity token: set STATEMILL_ID_TOKEN or STATEMILL_ID_TOKEN_FILE or, on GitHub Actions, give the job the permission id-token: write")
	}
	query := address.Query()
	query.Set("audience", audience)
	address.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Authorization", "Bearer "+os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
	if err != nil {
		return "", fmt.Errorf("asking GitHub Actions for an identity token: %w", errors.Unwrap(err))
	}
	defer resp.Body.Close()
	var reply struct{ Value string }
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil || reply.Value == "" {
		return "", fmt.Errorf("GitHub Actions gave no identity token (%s)", resp.Status)
	}
	return reply.Value, nil
}
