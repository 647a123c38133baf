package service_test

import (
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

func TestAStartingServerSaysWhatItIsWaitingFor(t *testing.T) {
	t.Parallel()
	const bucket, closedPort = "STATEMILL_BLOB_URL=s3://states?region=us-east-1&use_path_style=true&endpoint=http://", "127.0.0.1:1"
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	stack.Must(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	for _, c := range []struct{ name, setting, awaited, other string }{
		{"a slow bucket", bucket + silent.Addr().String(), "the blob store", "NATS"},
		{"an unreachable bucket", bucket + closedPort, "the blob store", "NATS"},
		{"an unreachable NATS server", "STATEMILL_NATS_URL=nats://" + closedPort, "NATS", "the blob store"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := stack.New(t, stack.Options{Env: []string{c.setting, "AWS_MAX_ATTEMPTS=1"}})
			program, waiting := stack.Binary(t, "statemill"), "waiting for "+c.awaited
			address := fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0])
			s.Ingest = stack.Start(t, program, regexp.MustCompile("("+waiting+")"), s.Env, "serve", "--listen", address)
			s.Ingest.Address = "http://" + address
			awaitReadiness(t, s, http.StatusServiceUnavailable, waiting)
			s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusServiceUnavailable, waiting)
			if _, later, _ := strings.Cut(s.Ingest.Log(), waiting); strings.Contains(later, "waiting for "+c.other) {
				t.Errorf("the log blames %s", c.other)
			}
			s.Ingest.Stop()
		})
	}
}
