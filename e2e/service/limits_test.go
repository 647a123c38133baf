package service_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
)

func expectRetryLater(t *testing.T, got stack.Reply) {
	t.Helper()
	if got.Status != http.StatusServiceUnavailable || got.Header.Get("Retry-After") == "" {
		t.Errorf("got %d %v %s, want 503 with Retry-After", got.Status, got.Header, got.Body)
	}
}

func TestAFullLedgerAsksForARetryAndDropsNothing(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_LEDGER_SIZE=8KiB"}})
	post := func(serial int) stack.Reply {
		return s.Send(stack.AdminToken, "POST "+statePath, string(state(uint64(serial), "value")))
	}
	taken := 0
	for ; taken < 100 && post(taken+1).Status == http.StatusOK; taken++ {
	}
	expectRetryLater(t, post(taken+1))
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusOK, fmt.Sprintf(`"serial":%d,`, taken))

	s.Ingest.Env = append(s.Ingest.Env, "STATEMILL_LEDGER_SIZE=1MiB")
	s.Ingest.Restart()
	post(taken+1).Expect(t, http.StatusOK, "accepted")
	if kept := len(s.Versions(workspace)); kept != taken+1 {
		t.Errorf("%d versions are kept, of %d", kept, taken+1)
	}
}

func TestAStoreThatTakesNoWritesAsksForARetry(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.Await(workspace, s.Push(workspace, state(1, "first")).ID, stack.Rendered)
	// Every write starts as a file in this folder.
	scratch := filepath.Join(s.Dir, "blobs", ".statemill-tmp")
	stack.Must(t, errors.Join(os.RemoveAll(scratch), os.WriteFile(scratch, nil, 0o600)))
	expectRetryLater(t, s.Send(stack.AdminToken, "POST "+statePath, string(state(2, "second"))))
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusOK, "first")
	stack.Must(t, os.Remove(scratch))
	s.Send(stack.AdminToken, "POST "+statePath, string(state(2, "second"))).Expect(t, http.StatusOK, "accepted")
}

func TestAClientThatStallsIsCutOff(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_CLIENT_TIMEOUT=200ms"}})
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL(), "http://"))
	stack.Must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\nContent-Length: 1000\r\n\r\n{", statePath, stack.AdminToken)
	if reply, _ := io.ReadAll(conn); !bytes.HasPrefix(reply, []byte("HTTP/1.1 408")) {
		t.Errorf("got %s", reply)
	}
}
