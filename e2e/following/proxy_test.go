//go:build e2e

package following_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// request is what the proxy records of a call to the bucket.
type request struct{ method, uri, userAgent string }

// proxy stands between statemill and the S3 server. Nothing else uses it.
type proxy struct {
	url string

	t *testing.T
	// gate is locked while new requests must wait.
	gate sync.RWMutex

	mu       sync.Mutex
	requests []request
	// stalled is the object version whose downloads get no answer, or "".
	stalled string
	reached bool
	// refusals has the status with which to answer a request whose URI contains the key.
	refusals map[string]int
	// released is closed to let stalled downloads go on.
	released chan struct{}
	// dates has the times that listings give for some object versions.
	dates sync.Map
}

func startProxy(t *testing.T, endpoint string) *proxy {
	t.Helper()
	target, err := url.Parse(endpoint)
	stack.Must(t, err)
	// It keeps the Host header, which the request's signature covers.
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0) // Each kill breaks some requests.
	p := &proxy{t: t, released: make(chan struct{})}
	forward.ModifyResponse = p.changeDates
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if stall := p.record(r); stall {
			select {
			case <-r.Context().Done():
				return
			case <-t.Context().Done():
				return
			case <-p.released:
			}
		}
		if status := p.refusal(r); status != 0 {
			w.WriteHeader(status)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *proxy) record(r *http.Request) (stall bool) {
	p.gate.RLock()
	defer p.gate.RUnlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, request{r.Method, r.RequestURI, r.UserAgent()})
	stall = p.stalled != "" && r.URL.Query().Get("versionId") == p.stalled
	p.reached = p.reached || stall
	return stall
}

func (p *proxy) refusal(r *http.Request) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for part, status := range p.refusals {
		if strings.Contains(r.RequestURI, part) {
			return status
		}
	}
	return 0
}

func (p *proxy) refuse(refusals map[string]int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals = refusals
}

// whileHeld keeps new requests waiting until do returns.
func (p *proxy) whileHeld(do func()) {
	p.gate.Lock()
	defer p.gate.Unlock()
	do()
}

// stall leaves the downloads of an object version unanswered. With "", it answers all new requests again.
func (p *proxy) stall(versionID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalled, p.reached = versionID, false
}

// release answers the stalled downloads, and all later ones.
func (p *proxy) release() { close(p.released) }

// backdate makes listings of versions say that one was written at an earlier time.
func (p *proxy) backdate(versionID string, written time.Time) { p.dates.Store(versionID, written) }

var (
	listedVersion = regexp.MustCompile(`(?s)<Version>.*?<VersionId>(.*?)</VersionId>.*?</Version>`)
	listedDate    = regexp.MustCompile(`<LastModified>[^<]*`)
)

func (p *proxy) changeDates(reply *http.Response) error {
	if !reply.Request.URL.Query().Has("versions") {
		return nil
	}
	defer reply.Body.Close()
	listing, err := io.ReadAll(reply.Body)
	changed := listedVersion.ReplaceAllStringFunc(string(listing), func(version string) string {
		if written, found := p.dates.Load(listedVersion.FindStringSubmatch(version)[1]); found {
			return listedDate.ReplaceAllString(version, "<LastModified>"+written.(time.Time).UTC().Format(time.RFC3339))
		}
		return version
	})
	reply.Body = io.NopCloser(strings.NewReader(changed))
	reply.Header.Del("Content-Length")
	return err
}

func (p *proxy) awaitStall() {
	p.t.Helper()
	ledgertest.Eventually(p.t, "statemill asks for the stalled version", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.reached
	})
}

func (p *proxy) recorded() []request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

func (p *proxy) count(matches func(request) bool) (n int) {
	for _, r := range p.recorded() {
		if matches(r) {
			n++
		}
	}
	return n
}

// awaitPolls returns once n more polls have ended. Each starts with one listing of the current objects.
func (p *proxy) awaitPolls(n int) {
	p.t.Helper()
	isListing := func(r request) bool { return strings.Contains(r.uri, "list-type=2") }
	n += p.count(isListing)
	ledgertest.Eventually(p.t, "the bucket is polled again", func() bool { return p.count(isListing) > n })
}

func (p *proxy) expectOnlyReads() {
	p.t.Helper()
	requests := p.recorded()
	if len(requests) == 0 {
		p.t.Error("statemill did not use the proxy")
	}
	for _, r := range requests {
		if r.method != http.MethodGet && r.method != http.MethodHead {
			p.t.Errorf("statemill sent the bucket %s %s", r.method, r.uri)
		}
	}
}
