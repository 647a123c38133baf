package service_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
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
	accepted := 0
	for accepted < 100 && post(accepted+1).Status == http.StatusOK {
		accepted++
	}
	expectRetryLater(t, post(accepted+1))
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusOK, fmt.Sprintf(`"serial":%d,`, accepted))

	s.Ingest.Env = append(s.Ingest.Env, "STATEMILL_LEDGER_SIZE=1MiB")
	s.Ingest.Restart()
	post(accepted+1).Expect(t, http.StatusOK, "accepted")
	if kept := len(s.Versions(workspace)); kept != accepted+1 {
		t.Errorf("%d versions are kept, of %d", kept, accepted+1)
	}
}

func TestAStoreThatTakesNoWritesAsksForARetry(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.Await(workspace, s.Push(workspace, state(1, "first")).ID, stack.Rendered)
	// Every write starts as a file in this folder.
	scratch := filepath.Join(s.Dir, "blobs", ".statemill-tmp")
	// The renderer's last writes may create the folder again.
	ledgertest.Eventually(t, "a file has replaced the folder", func() bool {
		return os.RemoveAll(scratch) == nil && os.WriteFile(scratch, nil, 0o600) == nil
	})
	expectRetryLater(t, s.Send(stack.AdminToken, "POST "+statePath, string(state(2, "second"))))
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, http.StatusOK, "first")
	stack.Must(t, os.Remove(scratch))
	s.Send(stack.AdminToken, "POST "+statePath, string(state(2, "second"))).Expect(t, http.StatusOK, "accepted")
}

func TestAClientThatStallsIsCutOff(t *testing.T) {
	t.Parallel()
	// The timeout also applies to sending the reply, so it must outlast a pause on a busy machine.
	s := stack.Run(t, stack.Options{Env: []string{"STATEMILL_CLIENT_TIMEOUT=3s"}})
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL(), "http://"))
	stack.Must(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\nContent-Length: 1000\r\n\r\n{", statePath, stack.AdminToken)
	if reply, _ := io.ReadAll(conn); !bytes.HasPrefix(reply, []byte("HTTP/1.1 408")) {
		t.Errorf("got %s", reply)
	}
}
