// Package access_test checks who may do what, and that secrets stay where they belong.
package access_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

const statePath = "/v1/workspaces/acme/prod/state"

type reply struct {
	status int
	header http.Header
	body   string
}

// send makes a request, given as its method and path, with a token as Terraform sends one.
func send(t *testing.T, s *stack.Stack, token, request, body string) reply {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, strings.NewReader(body))
	stack.Must(t, err)
	if token != "" {
		req.SetBasicAuth("statemill", token)
	}
	resp, err := http.DefaultClient.Do(req)
	stack.Must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	stack.Must(t, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}
