// Package platform is statemill's client for HCP Terraform and Terraform Enterprise, and the only
// importer of go-tfe. Session has the protocol for delivering a version.
//
// Every call ends with its context. Only a 429 is sent again, because after any other failure a
// write may have happened. No error holds the token, a signed URL or text from a reply.
package platform

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	tfe "github.com/hashicorp/go-tfe"

	"github.com/statemill/statemill/internal/helpers/retry"
)

const (
	defaultStall = time.Minute
	// maxReply bounds an API reply. A version's reply lists its resources, so it can be large.
	maxReply = 256 << 20
	// max429s is how many 429s in a row one call waits through.
	max429s      = 10
	maxRedirects = 5
)

// Config says where the platform is and how hard to use it.
type Config struct {
	// Address is the platform's URL; HCP Terraform's if empty.
	Address string
	Token   string
	// Rate caps API requests a second. The client also stays within the limit that the platform
	// advertises, and is unlimited if there is neither.
	Rate float64
	// Stall ends a request that has moved no bytes for this long; a minute if zero.
	Stall time.Duration
	// Transport replaces the network transport.
	Transport http.RoundTripper
}

// Client calls the platform. It is safe for concurrent use.
type Client struct {
	base *url.URL
	api  *tfe.Client
	// streams carries state, which go-tfe would hold in memory.
	streams *http.Client
	token   string
	pacer   *pacer
	// inline is set once the platform has refused a version without content.
	inline atomic.Bool
}

// New checks cfg and returns a client. It makes no request. It refuses an empty token, so that nothing
// calls the platform without one.
func New(cfg Config) (*Client, error) {
	token := strings.TrimSpace(cfg.Token) // A token read from a file ends in a newline.
	if token == "" {
		return nil, errors.New("no token for the platform: set TFE_TOKEN to a user or team token")
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return nil, errors.New("TFE_TOKEN has a space or a character that no token has; copy it again")
	}
	base, err := url.Parse(cmp.Or(cfg.Address, tfe.DefaultAddress))
	if err != nil || base.Host == "" || base.User != nil || base.Scheme != "https" && base.Scheme != "http" {
		return nil, fmt.Errorf("TFE_ADDRESS must be a URL such as %s, with no user name", tfe.DefaultAddress)
	}
	base = &url.URL{Scheme: base.Scheme, Host: base.Host, Path: tfe.DefaultBasePath}

	c := &Client{base: base, token: token, pacer: newPacer(cfg.Rate)}
	streams := guardTransport{next: cmp.Or(cfg.Transport, pooledTransport()), base: base, pacer: c.pacer, stall: cmp.Or(cfg.Stall, defaultStall)}
	c.streams = &http.Client{Transport: streams, CheckRedirect: checkRedirect}
	api := streams
	api.forGoTFE = true
	c.api, err = tfe.NewClient(&tfe.Config{
		Address:    base.String(),
		Token:      token,
		HTTPClient: &http.Client{Transport: api, CheckRedirect: checkRedirect},
	})
	return c, err
}

// pooledTransport returns a transport that keeps a connection for each workspace being worked on.
func pooledTransport() http.RoundTripper {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     30 * time.Second,
		// Without pings, a dead HTTP/2 connection would stall every later request too.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	}
}

// Host returns the platform's host, for messages.
func (c *Client) Host() string { return c.base.Host }

// Rate returns how many requests the client now allows itself each second.
func (c *Client) Rate() float64 { return float64(c.pacer.limiter.Limit()) }

// ShareRate gives this client one nth of the rate, because the platform's limit is per user.
func (c *Client) ShareRate(n int) { c.pacer.share(n) }

// Close releases idle connections.
func (c *Client) Close() { c.streams.CloseIdleConnections() }

// call runs one request, again after each 429, and turns its failure into an *Error.
func (c *Client) call(ctx context.Context, action string, request func() error) error {
	rateLimited := func(err error) bool {
		return Status(err) == http.StatusTooManyRequests && c.pacer.waitAfter429(ctx) == nil
	}
	return retry.Run(ctx, retry.Policy{Tries: 1 + max429s}, rateLimited, func() error {
		if err := request(); err != nil {
			return newError(action, err)
		}
		return nil
	})
}

// decode makes a request to the API, and reads its reply into document.
func (c *Client) decode(ctx context.Context, action, method, path string, body, document any) error {
	return c.call(ctx, action, func() error {
		if content, isState := body.(Content); isState {
			return c.streamToAPI(ctx, method, path, content, document)
		}
		req, err := c.api.NewRequest(method, path, body)
		if err != nil {
			return err
		}
		var reply bytes.Buffer
		if err := req.Do(ctx, &reply); err != nil {
			return err
		}
		return json.Unmarshal(reply.Bytes(), document)
	})
}

// streamToAPI streams a request, where go-tfe would hold several copies of the state in memory.
func (c *Client) streamToAPI(ctx context.Context, method, path string, body Content, document any) error {
	resp, err := c.stream(ctx, method, newLink(path), &body, http.Header{
		"Authorization": {"Bearer " + c.token},
		"Accept":        {tfe.ContentTypeJSONAPI},
		"Content-Type":  {tfe.ContentTypeJSONAPI},
	})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(io.LimitReader(resp.Body, maxReply)).Decode(document)
}

// Retry repeats an idempotent call, for about five seconds, while its failure is transient.
func Retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	return retry.Do(ctx, retry.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second, Tries: 8}, IsTransient, call)
}
