//go:build e2e

package following_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
)

// pollStart is when a poll began, and how many requests the bucket had got before it.
type pollStart struct {
	time     time.Time
	requests int
}

// meter is a proxy that counts statemill's requests to the bucket.
type meter struct {
	url string

	b        *testing.B
	requests atomic.Int64
	polls    chan pollStart
}

func startMeter(b *testing.B, endpoint string) *meter {
	target, err := url.Parse(endpoint)
	stack.Must(b, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = &http.Transport{MaxIdleConnsPerHost: 64}
	m := &meter{b: b, polls: make(chan pollStart, 1000)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before := int(m.requests.Add(1)) - 1
		// Each poll asks once for the first page of the folder.
		if q := r.URL.Query(); q.Get("list-type") == "2" && q.Get("prefix") == folder+"/" && !q.Has("continuation-token") {
			m.polls <- pollStart{time.Now(), before}
		}
		forward.ServeHTTP(w, r)
	}))
	b.Cleanup(server.Close)
	m.url = server.URL
	return m
}

func (m *meter) awaitPoll() (start pollStart) {
	select {
	case start = <-m.polls:
	case <-time.After(20 * time.Minute):
		m.b.Fatal("no poll began")
	}
	return start
}
