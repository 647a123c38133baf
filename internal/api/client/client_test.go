package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/api/client"
	"github.com/statemill/statemill/internal/helpers/iters"
	"github.com/statemill/statemill/pkg/events"
)

var prod = events.Workspace{Org: "acme", Name: "prod"}

// server is a transport that answers in the caller's goroutine. A nil reply is a refused connection.
type server func(*http.Request) *http.Response

func (s server) RoundTrip(r *http.Request) (*http.Response, error) {
	if resp := s(r); resp != nil {
		return resp, nil
	}
	return nil, errors.New("connection refused")
}

func reply(status int, body string, header ...string) *http.Response {
	w := httptest.NewRecorder()
	for pair := range slices.Chunk(header, 2) {
		w.Header().Set(pair[0], pair[1])
	}
	w.WriteHeader(status)
	fmt.Fprint(w, body)
	return w.Result()
}

const queueFull = `{"code":"unavailable","message":"the queue is full"}`

func connect(t *testing.T, s server) *client.Client {
	t.Helper()
	c, err := client.New("http://127.0.0.1:1/", "the-token")
	if err != nil {
		t.Fatal(err)
	}
	c.SetTransport(s)
	return c
}

func TestNewRefusesABadAddressWithoutQuotingIt(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"", "localhost:8080", "ftp://localhost", "http://", "http://me:hunter2@localhost"} {
		if _, err := client.New(address, ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

func TestFailuresSayWhatHappened(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		status int
		body   string
		want   string
	}{
		{http.StatusConflict, `{"code":"locked","message":"ada has the lock"}`, "ada has the lock"},
		{http.StatusBadGateway, "<html>", "is it a statemill server?"},
		{http.StatusFound, "", "answered 302 Found"},
		{http.StatusOK, "<html>", "reading the reply"},
	} {
		_, err := connect(t, func(*http.Request) *http.Response { return reply(c.status, c.body, "Location", "/login") }).Status(t.Context())
		if err == nil || !strings.Contains(err.Error(), c.want) || c.status != http.StatusOK && api.StatusOf(err) != c.status {
			t.Errorf("%d: got %v with status %d, want %q", c.status, err, api.StatusOf(err), c.want)
		}
	}
	_, err := connect(t, func(*http.Request) *http.Response { return nil }).Status(t.Context())
	if err == nil || !strings.Contains(err.Error(), "set STATEMILL_SERVER") {
		t.Errorf("with no server, got %v", err)
	}
}

func TestRetryAfter(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		retryAfter     string
		refusals, sent int
		waited         time.Duration
	}{
		"is obeyed":              {"2", 2, 3, 4 * time.Second},
		"is capped":              {"3600", 1, 2, 30 * time.Second},
		"gives five tries":       {"1", 100, 5, 4 * time.Second},
		"is needed for a repeat": {"", 1, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, sent := time.Now(), 0
				_, err := connect(t, func(r *http.Request) *http.Response {
					sent++
					if body, _ := io.ReadAll(r.Body); string(body) != "state" || r.Header.Get("Authorization") != "Bearer the-token" {
						t.Errorf("request %d has the body %q and the header %v", sent, body, r.Header)
					}
					if sent <= c.refusals {
						return reply(http.StatusServiceUnavailable, queueFull, "Retry-After", c.retryAfter)
					}
					return reply(http.StatusOK, "{}")
				}).AddHistory(t.Context(), api.PastVersion{Workspace: prod}, client.Bytes([]byte("state")))
				if sent != c.sent || time.Since(start) != c.waited || (err == nil) != (c.sent > c.refusals) {
					t.Errorf("sent %d requests in %v, and got %v", sent, time.Since(start), err)
				}
			})
		})
	}
}

func TestTheContextEndsAWaitForRetryAfter(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := connect(t, func(*http.Request) *http.Response {
			return reply(http.StatusServiceUnavailable, queueFull, "Retry-After", "20")
		}).Status(ctx)
		if err == nil || time.Since(start) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestAListingReadsEveryPage(t *testing.T) {
	t.Parallel()
	pages := map[string]string{
		"limit=1000":         `{"items":[{"id":"a"},{"id":"b"}],"next":"b"}`,
		"after=b&limit=1000": `{"items":[{"id":"c"}]}`,
	}
	c := connect(t, func(r *http.Request) *http.Response { return reply(http.StatusOK, pages[r.URL.RawQuery]) })
	got, err := iters.Collect(c.Known(t.Context(), prod))
	if err != nil || !slices.Equal(got, []api.Known{{ID: "a"}, {ID: "b"}, {ID: "c"}}) {
		t.Errorf("got %v, %v", got, err)
	}
	delete(pages, "after=b&limit=1000")
	if got, err := iters.Collect(c.Known(t.Context(), prod)); err == nil {
		t.Errorf("an unreadable second page gave %v", got)
	}
}

func TestAStreamThatIsCutOffIsAnError(t *testing.T) {
	t.Parallel()
	c := connect(t, func(*http.Request) *http.Response { return reply(http.StatusOK, "{\"id\":\"a\"}\n{\"id\":") })
	var got []string
	for entry, err := range c.Log(t.Context(), prod, "output.value") {
		got = append(got, fmt.Sprint(entry.ID, " ", err))
	}
	if len(got) != 2 || got[0] != "a <nil>" || !strings.Contains(got[1], "is not complete") {
		t.Errorf("got %q", got)
	}
}

// A mistake in these requests would delete more than the user agreed to.
func TestDeletionRequests(t *testing.T) {
	t.Parallel()
	var got []string
	c := connect(t, func(r *http.Request) *http.Response {
		got = append(got, r.Method+" "+r.URL.RequestURI())
		return reply(http.StatusOK, `{"versions":[{"id":"old"},{"id":"new"}]}`)
	})
	for _, before := range []time.Time{{}, time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)} {
		plan, err := c.PlanDeletion(t.Context(), client.Deletion{Ref: api.Ref{Workspace: prod}, Before: before})
		if err == nil {
			_, err = c.Delete(t.Context(), plan)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	want := []string{
		"DELETE /v1/workspaces/acme/prod?dry_run=true",
		"DELETE /v1/workspaces/acme/prod?newest=new",
		"DELETE /v1/workspaces/acme/prod/versions?before=2020-01-02T03%3A04%3A05Z&dry_run=true",
		"DELETE /v1/workspaces/acme/prod/versions?before=2020-01-02T03%3A04%3A05Z&newest=new",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
