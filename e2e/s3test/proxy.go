package s3test

import (
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
)

// Proxy passes requests to one bucket, and counts and delays them.
type Proxy struct {
	// URL is the bucket's, through the proxy.
	URL string

	delay atomic.Int64
	mu    sync.Mutex
	seen  Traffic
}

// Traffic is what a proxy has passed on.
type Traffic struct {
	// Requests has a line such as "GET statemill.json" or "LIST wanted/" for each.
	Requests    []string
	Connections int
}

// Count returns the number of requests whose line starts with a text.
func (t Traffic) Count(prefix string) (n int) {
	for _, request := range t.Requests {
		if strings.HasPrefix(request, prefix) {
			n++
		}
	}
	return n
}

// Proxy returns a proxy for a new bucket. It has no delay at first.
func (s *Server) Proxy(t testing.TB) *Proxy {
	t.Helper()
	target, err := url.Parse(s.Endpoint)
	stack.Must(t, err)
	forward, name, p := httputil.NewSingleHostReverseProxy(target), s.Bucket(t), new(Proxy)
	forward.Transport = &http.Transport{MaxIdleConnsPerHost: 512}
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		line := r.Method + " " + strings.TrimPrefix(r.URL.Path, "/"+name+"/")
		if query := r.URL.Query(); query.Has("list-type") {
			line = "LIST " + query.Get("prefix")
		}
		p.note(func(seen *Traffic) { seen.Requests = append(seen.Requests, line) })
		if mean := p.delay.Load(); mean > 0 {
			time.Sleep(time.Duration(mean*3/4 + rand.Int64N(mean/2)))
		}
		forward.ServeHTTP(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.note(func(seen *Traffic) { seen.Connections++ })
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	p.URL = strings.Replace(s.URL(name), s.Endpoint, server.URL, 1)
	return p
}

func (p *Proxy) note(change func(*Traffic)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.seen)
}

// Delay makes each request wait from three quarters to five quarters of a time.
func (p *Proxy) Delay(mean time.Duration) { p.delay.Store(int64(mean)) }

// During returns the traffic while a function runs.
func (p *Proxy) During(do func()) (traffic Traffic) {
	p.note(func(seen *Traffic) { *seen = Traffic{} })
	do()
	p.note(func(seen *Traffic) { traffic, *seen = *seen, Traffic{} })
	return traffic
}
