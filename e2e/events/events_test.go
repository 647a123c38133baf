// Package events_test checks how the real programs tell other tools what happened.
package events_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

const prod = "acme/prod"

func state(serial int) []byte {
	return ledgertest.State("lineage", uint64(serial), fmt.Sprint("value ", serial))
}

func awaitLog(t *testing.T, p *stack.Process, text string) {
	t.Helper()
	ledgertest.Eventually(t, "it prints "+text, func() bool { return strings.Contains(p.Log(), text) })
}

func TestFollowingEventsAcrossARestart(t *testing.T) {
	t.Parallel()
	s := stack.Run(t, stack.Options{})
	s.CLI("push", prod, s.File(state(1)), "--wait")
	ledgertest.Eventually(t, "the event is listed", func() bool { return s.CLI("events") != "" })
	follower := stack.Start(t, stack.Binary(t, "statemill"), regexp.MustCompile(`(waiting for events)`), s.Command().Env, "events", "--follow")
	s.CLI("push", prod, s.File(state(2)), "--label", "note=a\x1b[2J, b")
	awaitLog(t, follower, `serial 2  +0 ~0 -0, 1 output  admin  note="a\x1b[2J, b"`)
	s.Ingest.Restart()
	s.Push(prod, state(3))
	awaitLog(t, follower, "serial 3")
	follower.Stop()
	printed := follower.Log()
	if strings.Contains(printed, "serial 1") || strings.Contains(printed+s.CLI("versions", prod)+s.CLI("log", prod), "\x1b") {
		t.Errorf("it printed an old event, or something printed a control character:\n%s", printed)
	}

	s.Push(prod, state(4))
	s.Try("get", prod, "--wait").Expect(t, 0, "value 4")
	_, cursor, _ := strings.Cut(strings.TrimSpace(printed), "--after ")
	ledgertest.Eventually(t, "the cursor leads to the next event", func() bool {
		for line := range strings.Lines(s.CLI("events", "--json", "--after", cursor)) {
			var e api.Event
			stack.Must(t, json.Unmarshal([]byte(line), &e))
			if e.Data.Version.Serial == 4 {
				return true
			}
		}
		return false
	})
	s.Try("events", "--after", "1-1").Expect(t, 1, "the cursor has expired")
}

func TestTheExampleReceiverChecksAPolicy(t *testing.T) {
	t.Parallel()
	s, address := stack.Run(t, stack.Options{}), fmt.Sprint("127.0.0.1:", stack.FreePorts(t, 1)[0])
	const provider = "registry.terraform.io/acme/cloud"
	secret := s.CLI("webhooks", "create", "policy", "--url", "http://"+address, "--workspaces", "acme/*")
	token := s.CLI("tokens", "create", "policy", "--role", "redacted", "--workspaces", "acme/*")
	receiver := stack.Start(t, stack.Build(t, "./examples/policy"), regexp.MustCompile(`listening on (\S+)`), []string{
		"LISTEN=" + address, "WEBHOOK_SECRET=" + strings.TrimSpace(secret), "STATEMILL_SERVER=" + s.URL(), "STATEMILL_TOKEN=" + strings.TrimSpace(token),
	})
	s.Try("webhooks", "test", "policy").Expect(t, 0, "took the test event")
	v := s.Push(prod, []byte(`{"version":4,"serial":1,"lineage":"l","resources":[{"module":"module.db","mode":"managed","type":"cloud_disk","name":"a",`+
		`"provider":"provider[\"`+provider+`\"]","instances":[{"index_key":0,"attributes":{"tags":{"owner":"data"}}},{"index_key":1,"attributes":{"tags":null}}]}]}`))
	awaitLog(t, receiver, "(partial): cannot be checked")
	s.CLI("schemas", "import", "--pin", provider+"=1.0.0", s.File([]byte(`{"format_version":"1.0","provider_schemas":{"`+provider+
		`":{"resource_schemas":{"cloud_disk":{"block":{"attributes":{"tags":{"type":["map","string"]}}}}}}}}`)))
	link := "/ui/workspaces/acme/prod/diff?to=" + v.ID
	awaitLog(t, receiver, `1 with no owner tag ["module.db.cloud_disk.a[1]"] `+s.URL()+link)
	s.Send(stack.AdminToken, "GET "+link, "").Expect(t, 200, "cloud_disk")
}
