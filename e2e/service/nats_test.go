package service_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/pkg/events"
)

// openNATS starts serve with its NATS server open, and connects as a user's program would.
func openNATS(t *testing.T) (s *stack.Stack, url string, js jetstream.JetStream) {
	t.Helper()
	s = stack.Run(t, stack.Options{Env: []string{"STATEMILL_NATS_LISTEN=127.0.0.1:0", "STATEMILL_NATS_CLIENT_PASSWORD=password"}})
	url = "nats://client:password@" + regexp.MustCompile(`"nats://([^"]+)"`).FindStringSubmatch(s.Ingest.Log())[1]
	conn, err := nats.Connect(url, nats.Timeout(time.Minute))
	stack.Must(t, err)
	t.Cleanup(conn.Close)
	js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	stack.Must(t, err)
	return s, url, js
}

func send(t *testing.T, js jetstream.JetStream, body []byte) {
	t.Helper()
	_, err := js.Publish(t.Context(), events.Persist{Workspace: stack.Workspace(t, workspace)}.Subject(), body)
	stack.Must(t, err)
}

func TestARefusedEventIsKept(t *testing.T) {
	t.Parallel()
	s, _, js := openNATS(t)
	send(t, js, event(t, events.Persist{State: state(1, "early"), LockID: "later"}))
	send(t, js, append([]byte(`{"format":1,"workspace":"acme/other"}`+"\n"), state(1, "misdirected")...))
	failures := map[string]api.Failure{}
	ledgertest.Eventually(t, "both are listed", func() bool {
		for line := range strings.Lines(s.CLI("failed", "--json")) {
			var f api.Failure
			stack.Must(t, json.Unmarshal([]byte(line), &f))
			failures[f.Reason] = f
		}
		return len(failures) == 2
	})

	s.Send(stack.AdminToken, "LOCK "+statePath, `{"ID":"later"}`).Expect(t, 200, "")
	if got := s.Try("retry", "--all"); got.Code != 1 || !strings.Contains(got.Err, "1 of 2") || !strings.Contains(got.Err, "for another workspace") || strings.Contains(got.Err, "acme/other") {
		t.Errorf("retry --all: %+v", got)
	}
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, 200, "early")
	s.CLI("failed", "--discard", failures["bad_request"].ID)
	if listed := s.CLI("failed"); listed != "" {
		t.Errorf("still failed:\n%s", listed)
	}
}

func TestTheExampleConsumerPrintsARenderedVersion(t *testing.T) {
	t.Parallel()
	s, url, _ := openNATS(t)
	written := s.Push(workspace, state(4, "value"))
	consumer := stack.Start(t, stack.Build(t, "./examples/rendered"), regexp.MustCompile(`(acme/prod@.*)\n`), []string{"NATS_URL=" + url})
	if want := "acme/prod@" + written.ID + ": serial 4, 0 resources, exact"; consumer.Address != want {
		t.Errorf("the consumer printed %q, want %q", consumer.Address, want)
	}
	consumer.Stop()
}
