// Package client calls a statemill server's HTTP API.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/pkg/events"
)

// Client calls a statemill server. A refusal by the server is an *Error.
type Client struct {
	base, token string
	http        *http.Client
	// unusable is what every call returns, if it is set.
	unusable error
	// waiter is set in the client of a Retrying.
	waiter *waiter
}

// New returns a client for the server at base.
func New(base, token string) (*Client, error) {
	u, err := url.Parse(base)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
		return nil, errors.New("the server's address must be a URL such as https://statemill.example.com, with no password in it")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	transport.ResponseHeaderTimeout = 5 * time.Minute
	return &Client{base: strings.TrimRight(base, "/"), token: token, http: &http.Client{
		Transport: transport,
		// Following a redirect would turn a POST into a GET, and report success.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Unusable returns a client whose every call fails with err.
func Unusable(err error) *Client { return &Client{unusable: err} }

// Body opens a request's body, once for each attempt.
type Body func() (io.Reader, error)

type request struct {
	method, path string
	query        url.Values
	body         Body
}

// Every write is idempotent, so any request can be repeated when the server asks for that.
const maxAttempts = 5

func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	var retryAfter time.Duration
	attempts, askedToRetry := 0, false
	retryable := func(error) bool { return askedToRetry && attempts < maxAttempts && retry.Sleep(ctx, retryAfter) == nil }
	return retry.Do(ctx, retry.Policy{}, retryable, func() (io.ReadCloser, error) {
		askedToRetry = false
		attempts++
		resp, err := c.send(ctx, r)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode/100 == 2 {
			return resp.Body, nil
		}
		defer resp.Body.Close()
		failure := &api.Error{Status: resp.StatusCode}
		if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(failure) != nil || failure.Message == "" {
			failure.Message = fmt.Sprintf("%s answered %s; is it a statemill server?", c.base, resp.Status)
		}
		seconds, err := strconv.Atoi(resp.Header.Get("Retry-After"))
		askedToRetry, retryAfter = err == nil, time.Duration(min(seconds, 30))*time.Second
		return nil, failure
	})
}

func (c *Client) send(ctx context.Context, r request) (resp *http.Response, err error) {
	if c.unusable != nil {
		return nil, c.unusable
	}
	var body io.Reader
	if r.body != nil {
		if body, err = r.body(); err != nil {
			return nil, err
		}
	}
	address := c.base + r.path
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err = c.http.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach %s (start `statemill serve`, or set STATEMILL_SERVER): %w", c.base, failure.Err)
	}
	return resp, err
}

// call makes a request whose reply is one JSON value.
func call[T any](ctx context.Context, c *Client, r request) (T, error) {
	return withRetries(ctx, c.waiter, func() (reply T, _ error) {
		body, err := c.open(ctx, r)
		if err != nil {
			return reply, err
		}
		defer body.Close()
		data, err := io.ReadAll(body)
		if err == nil {
			err = json.Unmarshal(data, &reply)
		}
		if err != nil {
			return reply, fmt.Errorf("reading the reply from %s: %w", c.base, err)
		}
		return reply, nil
	})
}

// do makes a request that has no result.
func (c *Client) do(ctx context.Context, r request) error {
	_, err := call[struct{}](ctx, c, r)
	return err
}

// singlePage makes a request whose reply is a whole listing.
func singlePage[T any](ctx context.Context, c *Client, r request) ([]T, error) {
	page, err := call[api.Page[T]](ctx, c, r)
	return page.Items, err
}

// list yields the items of every page.
func list[T any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[T, error] {
	return iters.Pages(func(after string) ([]T, string, error) {
		r := request{method: http.MethodGet, path: path, query: url.Values{}}
		maps.Copy(r.query, query)
		if after != "" {
			r.query.Set("after", after)
		}
		page, err := call[api.Page[T]](ctx, c, r)
		return page.Items, page.Next, err
	})
}

// lines yields the items of a reply that has one on each line, as they arrive.
func lines[T any](ctx context.Context, c *Client, r request) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		body, err := c.open(ctx, r)
		if err != nil {
			yield(*new(T), err)
			return
		}
		defer body.Close()
		for decoder := json.NewDecoder(body); ; {
			var item T
			err := decoder.Decode(&item)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				err = fmt.Errorf("the reply from %s is not complete; the server's log may have the cause: %w", c.base, err)
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
}

func workspacePath(ws events.Workspace) string { return "/v1/workspaces/" + ws.String() }

func versionPath(ws events.Workspace, id string) string {
	return workspacePath(ws) + "/versions/" + url.PathEscape(id)
}

// Bytes is a Body in memory.
func Bytes(data []byte) Body { return func() (io.Reader, error) { return bytes.NewReader(data), nil } }

func jsonBody(value any) Body {
	return func() (io.Reader, error) {
		data, err := json.Marshal(value)
		return bytes.NewReader(data), err
	}
}
