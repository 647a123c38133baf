// Package service_test checks the running service through HTTP, NATS and the CLI. It needs only Go.
package service_test

import (
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
)

const (
	workspace = "acme/prod"
	statePath = "/v1/workspaces/acme/prod/state"
)

func state(serial uint64, value string) []byte { return ledgertest.State("lineage", serial, value) }

type reply struct {
	code   int
	body   string
	header http.Header
}

// call makes one request with the admin token, and follows no redirect. headers holds names and values.
func call(t *testing.T, s *stack.Stack, method, path string, body []byte, headers ...string) reply {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, bytes.NewReader(body))
	stack.Must(t, err)
	req.SetBasicAuth("anyone", stack.AdminToken)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	stack.Must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	stack.Must(t, err)
	return reply{resp.StatusCode, string(text), resp.Header}
}

func (r reply) expect(t *testing.T, what string, code int, text string) {
	t.Helper()
	if r.code != code || !strings.Contains(r.body, text) {
		t.Errorf("%s: got %d %.300s, want %d with %q", what, r.code, r.body, code, text)
	}
}

// files returns what lies beneath a folder, with each one's mode.
func files(t *testing.T, dir string) map[string]fs.FileMode {
	t.Helper()
	found := map[string]fs.FileMode{}
	stack.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			found[path] = info.Mode()
		}
		return err
	}))
	return found
}
