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
func openNATS(t *testing.T, options ...nats.Option) (s *stack.Stack, url string, js jetstream.JetStream) {
	t.Helper()
	s = stack.Run(t, stack.Options{Env: []string{"STATEMILL_NATS_LISTEN=127.0.0.1:0", "STATEMILL_NATS_CLIENT_PASSWORD=password"}})
	url = "nats://client:password@" + regexp.MustCompile(`"nats://([^"]+)"`).FindStringSubmatch(s.Ingest.Log())[1]
	conn, err := nats.Connect(url, append(options, nats.Timeout(time.Minute))...)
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

func TestEventsWaitForALockAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s, _, js := openNATS(t)
	s.Send(stack.AdminToken, "LOCK "+statePath, `{"ID":"held"}`).Expect(t, 200, "")
	const count = 20
	for serial := range uint64(count) {
		send(t, js, event(t, events.Persist{State: state(serial+1, "value"), RunID: "run-1"}))
	}
	ledgertest.Eventually(t, "an event waits", func() bool {
		return strings.Contains(s.Send(stack.AdminToken, "GET /metrics", "").Body, `statemill_jobs_total{outcome="waiting",queue="events"}`)
	})
	s.Send(stack.AdminToken, "GET "+statePath, "").Expect(t, 404, "")
	s.Send(stack.AdminToken, "UNLOCK "+statePath, "").Expect(t, 200, "")

	s.Await(workspace, api.Latest, func(v api.Version) bool { return v.Serial == count })
	ledgertest.Eventually(t, "every event is a version", func() bool { return len(s.Versions(workspace)) >= count })
	for i, v := range s.Versions(workspace) {
		if want := uint64(count - i); v.Serial != want || v.Number != want || v.RunID != "run-1" {
			t.Errorf("version %d is %+v", i, v)
		}
	}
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

func TestAClientCannotReadStateOverNATS(t *testing.T) {
	t.Parallel()
	denied := make(chan error, 1)
	_, _, js := openNATS(t, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { denied <- err }))
	conn := js.Conn()
	expectDenied := func(action string) {
		t.Helper()
		ledgertest.Eventually(t, "NATS refuses "+action, func() bool { return len(denied) > 0 })
		if err := <-denied; !strings.Contains(err.Error(), "Permissions Violation") {
			t.Errorf("%s: %v", action, err)
		}
	}
	for _, subject := range []string{">", "statemill.persist.>", "_STATEMILL.>"} {
		_, err := conn.SubscribeSync(subject)
		stack.Must(t, err)
		expectDenied("subscribing to " + subject)
	}
	for _, subject := range []string{"$JS.API.STREAM.MSG.GET.STATEMILL_EVENTS", "$JS.API.STREAM.DELETE.STATEMILL_LEDGER", "statemill.ledger.acme.prod.version"} {
		stack.Must(t, conn.Publish(subject, nil))
		expectDenied("publishing to " + subject)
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
