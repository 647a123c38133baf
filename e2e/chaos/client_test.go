//go:build e2e

package chaos_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/statemill/statemill/e2e/chaos"
	"github.com/statemill/statemill/e2e/stack"
)

const retryPause = 200 * time.Millisecond

// client talks to one ingest replica at a time. Like Terraform, it has no timeout.
type client struct {
	http     *http.Client
	replicas []string
	current  int
}

type answer struct {
	chaos.Span
	// status is 0 if no whole answer arrived. The body is then the error.
	status int
	body   []byte
	// unsent is set if no server can have seen the request.
	unsent bool
}

func (a answer) is(statuses ...int) bool { return slices.Contains(statuses, a.status) }

func (a answer) definite() bool { return !a.is(0, http.StatusServiceUnavailable) }

// errUnanswered is how a client ends when the run is aborted.
var errUnanswered = errors.New("got no definite answer")

func (a answer) unexpected(ws *chaos.Workspace, what string) error {
	if !a.definite() {
		return fmt.Errorf("%s: %s %w", ws.Name, what, errUnanswered)
	}
	return fmt.Errorf("%s: at %s, %s got %d %s", ws.Name, a.End.UTC().Format(time.TimeOnly), what, a.status, a.body)
}

// try makes one attempt.
func (c *client) try(ctx context.Context, method, path string, body []byte) answer {
	start := time.Now()
	status, body, err := c.exchange(ctx, method, path, body)
	if err != nil {
		return answer{Span: since(start), body: []byte(err.Error()), unsent: errors.Is(err, syscall.ECONNREFUSED)}
	}
	return answer{Span: since(start), status: status, body: body}
}

func (c *client) exchange(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.replicas[c.current%len(c.replicas)]+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.SetBasicAuth("", stack.AdminToken)
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// around returns from half to one and a half times d, so that clients do not keep in step.
func around(d time.Duration) time.Duration { return d/2 + rand.N(d) }

// wait returns false if ctx ended first.
func wait(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// state is small, and its one resource needs no cached schema.
func state(workspace string, serial uint64, mark string) []byte {
	return fmt.Appendf(nil, `{"version":4,"terraform_version":"1.15.5","serial":%d,"lineage":%q,"outputs":{},"resources":[`+
		`{"mode":"managed","type":"terraform_data","name":"mark","provider":"provider[\"terraform.io/builtin/terraform\"]","instances":[`+
		`{"schema_version":0,"attributes":{"id":"mark","input":{"value":%q,"type":"string"},"output":null,"triggers_replace":null}}]}]}`,
		serial, workspace, mark)
}
