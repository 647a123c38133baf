package access_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
	"github.com/statemill/statemill/internal/platform/platformtest"
)

const (
	prod      = "acme/prod"
	statePath = "/v1/workspaces/acme/prod/state"
	secret    = "planted-secret-7f3a9c"
)

// planted is a state with the secret as an attribute, a map key and an output.
func planted(serial int, resource string) string {
	return fmt.Sprintf(`{"version":4,"serial":%d,"lineage":"l","outputs":{"o":{"value":%[2]q,"type":"string","sensitive":true}},"resources":[`+
		`{"mode":"managed","type":"aws_db_instance","name":"db","provider":"provider[\"registry.terraform.io/hashicorp/aws\"]",`+
		`"instances":[{"schema_version":2,"attributes":{"password":%[2]q,"port":%[2]q,"tags":{%[2]q:[%[2]q]}}}]}%s]}`, serial, secret, resource)
}

func TestNoSecretOrSignedURLReachesALogMetricTraceErrorOrLedgerRecord(t *testing.T) {
	t.Parallel()
	var traces sync.Map
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		traces.Store(string(body), true)
	}))
	defer collector.Close()
	s := stack.Run(t, stack.Options{Split: true, Env: []string{
		"STATEMILL_PUBLISH=acme", "STATEMILL_SCHEMA_WAIT=0s", "STATEMILL_LOG_LEVEL=debug", "STATEMILL_LEASE=1s",
		"STATEMILL_TRACES=true", "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL,
	}})
	s.Platform.CreateWorkspace(prod)
	s.CacheFleetSchemas()
	token := strings.TrimSpace(s.CLI("tokens", "create", "ci", "--role", "write", "--workspaces", "acme"))
	seen := map[string]string{}
	cli := func(args ...string) {
		result := s.Try(args...)
		seen["the CLI"] += result.Out + result.Err
	}

	// Uploads to the signed URL fail, while the state renders only in part.
	heal := s.Platform.Inject(platformtest.Fault{Step: platformtest.StepUploadRaw, Drop: true})
	s.Send(token, "POST "+statePath, planted(1, "")).Expect(t, http.StatusOK, "")
	s.Await(prod, api.Latest, func(v api.Version) bool {
		return v.Publish.Status == api.PublishWaiting && v.Publish.Reason != "waiting_for_schema"
	})
	cli("status")
	conn, err := nats.Connect(s.NATS.Address)
	stack.Must(t, err)
	defer conn.Close()
	seen["the ledger"] = records(t, conn)
	seen["the API"] = s.Send(token, "GET /v1/workspaces/acme/prod/versions/latest/report", "").Body + s.Send(token, "GET /", "").Body
	heal()

	// Each of these fails in another place.
	unrenderable := planted(2, fmt.Sprintf(`,{"mode":"managed","type":"a_b","name":"c","instances":[{"status":%q}]}`, secret))
	for _, body := range []string{unrenderable, planted(1, "")[:150], planted(1, secret), planted(1, ""), `{"serial":"` + secret + `"}`, secret} {
		seen["the API"] += s.Send(token, "POST "+statePath, body).Body + s.Send(token, "POST /v1/events", body).Body + s.Send(stack.AdminToken, "POST /v1/schemas", body).Body
		stack.Must(t, conn.Publish("statemill.persist.acme.prod", []byte(body)))
		cli("show", s.File([]byte(body)), "--redact")
	}
	s.Await(prod, api.Latest, stack.Published)
	ledgertest.Eventually(t, "the failures are kept", func() bool { return strings.Count(s.CLI("failed", "--json"), "\n") == 7 })
	s.Platform.Inject(platformtest.Fault{Step: platformtest.StepFetch, Drop: true})
	for _, command := range []string{"failed", "retry --all", "versions acme/prod --json", "log acme/prod aws_db_instance.db", "adopt acme/prod", "verify"} {
		cli(strings.Fields(command)...)
	}

	seen["the ledger"] += records(t, conn)
	for _, stage := range []*stack.Process{s.Ingest, s.Render, s.Publish} {
		s.Ingest = stage
		seen["the metrics"] += s.Send("", "GET /metrics", "").Body
		stage.Stop()
		seen["the logs"] += stage.Log()
	}
	for body := range traces.Range {
		seen["the traces"] += body.(string)
	}
	// Each place must have heard of the version or its trouble, or finding nothing there would prove nothing.
	for place, witness := range map[string]string{
		"the CLI": "upload", "the API": "cut off", "the ledger": "upload", "the metrics": "statemill_publish_holds_total", "the logs": "upload", "the traces": "upload",
	} {
		if !strings.Contains(seen[place], witness) {
			t.Errorf("there is no %q in %s: %.3000s", witness, place, seen[place])
		}
		for _, hidden := range []string{secret, platformtest.SignedPath, platformtest.Token, stack.AdminToken, token} {
			if at := strings.Index(seen[place], hidden); at >= 0 {
				t.Errorf("%s is in %s: %.400s", hidden, place, seen[place][max(at-200, 0):])
			}
		}
	}
}

// records returns every message in the streams that statemill itself writes.
func records(t *testing.T, conn *nats.Conn) (all string) {
	t.Helper()
	js, err := jetstream.New(conn)
	stack.Must(t, err)
	for info := range js.ListStreams(t.Context()).Info() {
		if slices.Contains(info.Config.Subjects, "statemill.persist.>") {
			continue
		}
		stream, err := js.Stream(t.Context(), info.Config.Name)
		stack.Must(t, err)
		for seq := range info.State.LastSeq {
			if msg, err := stream.GetMsg(t.Context(), seq+1); err == nil {
				all += fmt.Sprintln(msg.Subject, msg.Header, string(msg.Data))
			}
		}
	}
	return all
}
