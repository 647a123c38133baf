package server_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"

	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/server/servertest"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

func TestATokenSeesOnlyItsOwnJobs(t *testing.T) {
	t.Parallel()
	f, ctx := fixture{Server: servertest.New(t), t: t}, t.Context()
	for org, jobs := range map[string]int{"acme": 1, "rival": 2} {
		ws := events.Workspace{Org: org, Name: "prod"}
		for serial := range jobs {
			v := f.Append(t, ws, stateOf("prod", serial+1))
			ledgertest.Must(t, f.Ledger.Queues.Enqueue(ctx, queue.Bulk, v))
			_, err := f.Conn.RequestWithContext(ctx, "statemill.persist."+org+".prod", nil)
			ledgertest.Must(t, err)
		}
		ledgertest.Must(t, f.Catalog.PutFailure(ctx, record.Failure{
			ID: "e-" + org[:1], Stage: record.StageIngest, Workspace: ws, Message: "the event is for rival/prod, and did not come on that workspace's subject",
		}, []byte("event")))
	}
	ledgertest.Must(t, f.Ledger.Queues.Wake(ctx, events.Workspace{Org: "rival", Name: "prod"}))

	acme := f.token("redacted", "acme")
	for token, want := range map[string]map[string]uint64{
		acme:                  {"events": 1, "live": 1, "recent": 0, "bulk": 1, "wake": 0, "failed": 1, "streams": 0},
		servertest.AdminToken: {"events": 3, "live": 3, "recent": 0, "bulk": 3, "wake": 1, "failed": 2, "streams": 4},
	} {
		var status api.Status
		ledgertest.Must(t, json.Unmarshal(f.call(token, "GET /v1/status", "", "", "").Body.Bytes(), &status))
		got := map[string]uint64{"failed": uint64(status.Failed), "streams": uint64(len(status.Streams))}
		for _, q := range status.Queues {
			got[q.Queue] = q.Jobs
		}
		if !maps.Equal(got, want) || status.Streams == nil {
			t.Errorf("got %v, want %v", got, want)
		}
		page := f.call(token, "GET /{$}", "", "", "").Body.String()
		if strings.Contains(page, "Queue storage") == (token == acme) || strings.Contains(page, "rival") == (token == acme) {
			t.Errorf("the overview for %v is:\n%s", want, page)
		}
	}
}
