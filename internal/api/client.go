package api

import (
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
)

// Client calls a statemill server. A refusal by the server is an *Error.
type Client struct {
	base, token string
	http        *http.Client
}

// NewClient returns a client for the server at base.
func NewClient(base, token string) (*Client, error) {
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
	for attempt := 1; ; attempt++ {
		resp, err := c.send(ctx, r)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode/100 == 2 {
			return resp.Body, nil
		}
		failure := &Error{Status: resp.StatusCode}
		if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(failure) != nil || failure.Message == "" {
			failure.Message = fmt.Sprintf("%s answered %s; is it a statemill server?", c.base, resp.Status)
		}
		_ = resp.Body.Close()
		seconds, err := strconv.Atoi(resp.Header.Get("Retry-After"))
		if err != nil || attempt == maxAttempts {
			return nil, failure
		}
		select {
		case <-ctx.Done():
			return nil, failure
		case <-time.After(time.Duration(min(seconds, 30)) * time.Second):
		}
	}
}

func (c *Client) send(ctx context.Context, r request) (resp *http.Response, err error) {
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

func call[T any](ctx context.Context, c *Client, r request) (reply T, err error) {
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
}

// do makes a request whose reply has no body.
func (c *Client) do(ctx context.Context, r request) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	return body.Close()
}

// list yields the items of every page.
func list[T any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		r := request{method: http.MethodGet, path: path, query: url.Values{}}
		maps.Copy(r.query, query)
		for {
			page, err := call[Page[T]](ctx, c, r)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			r.query.Set("after", page.Next)
		}
	}
}
