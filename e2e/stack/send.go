package stack

import (
	"io"
	"net/http"
	"strings"
	"testing"
)

// Reply is what the server answered.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Send makes a request, given as its method and path, with a token as Terraform sends one. It follows
// no redirect. headers holds names and values.
func (s *Stack) Send(token, request, body string, headers ...string) Reply {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.URL()+path, strings.NewReader(body))
	Must(s.t, err)
	req.Close = true // A kept connection would not survive a restart of the server.
	if token != "" {
		req.SetBasicAuth("statemill", token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	Must(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	Must(s.t, err)
	return Reply{resp.StatusCode, resp.Header, string(text)}
}

// Expect fails the test unless the reply has a status, and a text in its body.
func (r Reply) Expect(t testing.TB, status int, text string) {
	t.Helper()
	if r.Status != status || !strings.Contains(r.Body, text) {
		t.Errorf("got %d %.300s, want %d with %q", r.Status, r.Body, status, text)
	}
}
