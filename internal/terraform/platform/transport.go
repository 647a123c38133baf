package platform

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	tfe "github.com/hashicorp/go-tfe"

	"github.com/statemill/statemill/internal/helpers/iowatch"
)

// guardTransport is the transport under every request. It turns a failing status into an *Error before
// go-tfe sees it: go-tfe would lose the status, misread an unlock's 409 as "not locked", and exit
// the process on a 429 with an odd header.
type guardTransport struct {
	next  http.RoundTripper
	base  *url.URL
	pacer *pacer
	stall time.Duration
	// forGoTFE marks go-tfe's transport, whose replies are read into memory.
	forGoTFE bool
}

func (g guardTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if g.forGoTFE && req.URL.Path == g.base.Path+tfe.PingEndpoint {
		// go-tfe pings with no deadline, to set up a limiter that replicas could not share.
		return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody, Request: req}, nil
	}
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", "statemill")
	req.Header.Del("Referer") // After a redirect it would hold the earlier URL.
	if !sameOrigin(req.URL, g.base) {
		req.Header.Del("Authorization")
	}
	rateLimited := req.Header.Get("Authorization") != "" && req.Response == nil
	if err := g.waitToSend(req, rateLimited); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}

	resp, err := g.send(req)
	if err != nil {
		return nil, err
	}
	if rateLimited {
		g.pacer.readLimit(resp.Header)
	}
	if resp.StatusCode == http.StatusTooManyRequests {
		g.pacer.backOff(resp.Header)
	}
	if resp.StatusCode >= 300 && !followable(req, resp) {
		defer resp.Body.Close()
		return nil, &Error{Status: resp.StatusCode, Topic: topicOf(resp.Body)}
	}
	if g.forGoTFE {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReply)
	}
	return resp, nil
}

// waitToSend returns once req may be sent.
func (g guardTransport) waitToSend(req *http.Request, rateLimited bool) error {
	if req.URL.Scheme != "https" && g.base.Scheme == "https" {
		return errors.New("the platform named a URL without TLS, and state is not sent in the clear")
	}
	if rateLimited {
		if err := g.pacer.wait(req.Context()); err != nil {
			return err
		}
	}
	return context.Cause(req.Context())
}

// send ends the request if it stalls.
func (g guardTransport) send(req *http.Request) (*http.Response, error) {
	ctx, watchdog := iowatch.Start(req.Context(), "the platform", g.stall)
	req = req.WithContext(ctx)
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = watchdog.Upload(req.Body)
	}
	resp, err := g.next.RoundTrip(req)
	if err != nil {
		watchdog.Stop()
		return nil, err
	}
	resp.Body = watchdog.Download(resp.Body)
	return resp, nil
}

// CloseIdleConnections lets http.Client reach the transport beneath.
func (g guardTransport) CloseIdleConnections() {
	(&http.Client{Transport: g.next}).CloseIdleConnections()
}

// followable reports whether resp redirects a read. net/http would repeat a redirected write as a
// GET and call it a success, and it quotes a Location that it cannot parse.
func followable(req *http.Request, resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		_, err := resp.Location()
		return req.Method == http.MethodGet && err == nil
	}
	return false
}

func checkRedirect(_ *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

// sameOrigin is stricter than net/http, which passes a token on to subdomains and other ports.
func sameOrigin(a, b *url.URL) bool {
	usual := map[string]string{"http": "80", "https": "443"}[b.Scheme]
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && cmp.Or(a.Port(), usual) == cmp.Or(b.Port(), usual)
}
