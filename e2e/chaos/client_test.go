//go:build e2e

package chaos_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/statemill/statemill/e2e/stack"
)

const retryPause = 200 * time.Millisecond

// client talks to one ingest replica until a request fails, and then to the next. Like Terraform, it
// has no timeout, and repeats a request after a 503 or a broken connection.
type client struct {
	http     *http.Client
	replicas []string
	current  int
}

type answer struct {
	status int
	body   []byte
	// repeated is set if an earlier attempt may have taken effect.
	repeated bool
}

func (a answer) unexpected(what string) error {
	return fmt.Errorf("%s got %d %s", what, a.status, a.body)
}

// try makes one attempt, and reports whether it got a definite answer.
func (c *client) try(ctx context.Context, method, path string, body []byte) (answer, bool) {
	req, err := http.NewRequestWithContext(ctx, method, c.replicas[c.current%len(c.replicas)]+path, bytes.NewReader(body))
	if err != nil {
		return answer{body: []byte(err.Error())}, true
	}
	req.SetBasicAuth("", stack.AdminToken)
	resp, err := c.http.Do(req)
	if err != nil {
		return answer{}, false
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return answer{status: resp.StatusCode, body: body}, err == nil && resp.StatusCode != http.StatusServiceUnavailable
}

// call retries until it gets a definite answer. The status is 0 if ctx ended first.
func (c *client) call(ctx context.Context, method, path string, body []byte) answer {
	for repeated := false; ; repeated = true {
		if a, definite := c.try(ctx, method, path, body); definite {
			a.repeated = repeated
			return a
		}
		c.current++
		if !wait(ctx, retryPause) {
			return answer{}
		}
	}
}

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

func serialOf(raw []byte) (uint64, error) {
	var fields struct{ Serial uint64 }
	err := json.Unmarshal(raw, &fields)
	return fields.Serial, err
}
