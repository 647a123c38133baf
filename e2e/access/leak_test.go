package access_test

import (
	"errors"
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
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

const (
	prod      = "acme/prod"
	statePath = "/v1/workspaces/acme/prod/state"
	secret    = "planted-secret-7f3a9c"
)

// stateWithSecret returns a state that has the secret as an attribute, a map key and an output.
// The text of moreResources is added to its list of resources.
func stateWithSecret(serial int, moreResources string) string {
	return fmt.Sprintf(`{"version":4,"serial":%d,"lineage":"l","outputs":{"o":{"value":%[2]q,"type":"string","sensitive":true}},"resources":[`+
		`{"mode":"managed","type":"aws_db_instance","name":"db","provider":"provider[\"registry.terraform.io/hashicorp/aws\"]",`+
		`"instances":[{"schema_version":2,"attributes":{"password":%[2]q,"port":%[2]q,"tags":{%[2]q:[%[2]q]}}}]}%s]}`, serial, secret, moreResources)
}

func TestNoSecretOrSignedURLReachesALogMetricTraceErrorOrLedgerRecord(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var exported string
	traces := func() string {
		mu.Lock()
		defer mu.Unlock()
		return exported
	}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		exported += string(body)
	}))
	defer collector.Close()
	s := stack.Run(t, stack.Options{Split: true, Env: []string{
		"STATEMILL_PUBLISH=acme", "STATEMILL_SCHEMA_WAIT=0s", "STATEMILL_LOG_LEVEL=debug", "STATEMILL_LEASE=1s",
		"STATEMILL_TRACES=true", "OTEL_BSP_SCHEDULE_DELAY=100", "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL,
	}})
	s.Platform.CreateWorkspace(prod)
	s.CacheFleetSchemas()
	token := strings.TrimSpace(s.CLI("tokens", "create", "ci", "--role", "write", "--workspaces", "acme"))
	// seen collects all the text from each place where a secret must not appear.
	seen := map[string]string{}
	cli := func(args ...string) {
		result := s.Try(args...)
		seen["the CLI"] += result.Out + result.Err
	}

	conn, err := nats.Connect(s.NATS.Address)
	stack.Must(t, err)
	defer conn.Close()

	// This state fits its schema only in part, and its upload to the signed URL fails.
	allowUploads := s.Platform.Inject(platformtest.Fault{Step: platformtest.StepUploadRaw, Drop: true})
	s.Send(token, "POST "+statePath, stateWithSecret(1, "")).Expect(t, http.StatusOK, "")
	// Each attempt replaces the error of the one before, and a slow attempt reports a lost lease instead.
	// So one look at these places is not enough.
	ledgertest.Eventually(t, "the status, the ledger and a trace report the failed upload", func() bool {
		cli("status")
		seen["the ledger"] += streamMessages(t, conn)
		return strings.Contains(seen["the CLI"], "upload") && strings.Contains(seen["the ledger"], "upload") && strings.Contains(traces(), "upload")
	})
	seen["the API"] = s.Send(token, "GET /v1/workspaces/acme/prod/versions/latest/report", "").Body + s.Send(token, "GET /", "").Body
	allowUploads()

	// Each of these bodies fails at a different step, and so gives a different error.
	unrenderable := stateWithSecret(2, fmt.Sprintf(`,{"mode":"managed","type":"a_b","name":"c","instances":[{"status":%q}]}`, secret))
	for _, body := range []string{unrenderable, stateWithSecret(1, "")[:150], stateWithSecret(1, secret), stateWithSecret(1, ""), `{"serial":"` + secret + `"}`, secret} {
		seen["the API"] += s.Send(token, "POST "+statePath, body).Body + s.Send(token, "POST /v1/events", body).Body + s.Send(stack.AdminToken, "POST /v1/schemas", body).Body
		stack.Must(t, conn.Publish("statemill.persist.acme.prod", []byte(body)))
		cli("show", s.File([]byte(body)), "--redact", "--min-fidelity", "partial")
	}
	s.Await(prod, api.Latest, stack.Published)
	ledgertest.Eventually(t, "six refused events and one failed render are listed", func() bool {
		return strings.Count(s.CLI("failed", "--json"), "\n") == 7
	})
	s.Platform.Inject(platformtest.Fault{Step: platformtest.StepFetch, Drop: true})
	for _, command := range []string{"failed", "retry --all", "versions acme/prod --json", "log acme/prod aws_db_instance.db", "adopt acme/prod", "verify"} {
		cli(strings.Fields(command)...)
	}

	seen["the ledger"] += streamMessages(t, conn)
	for _, stage := range []*stack.Process{s.Ingest, s.Render, s.Publish} {
		s.Ingest = stage // Send talks to s.Ingest.
		seen["the metrics"] += s.Send("", "GET /metrics", "").Body
		stage.Stop()
		seen["the logs"] += stage.Log()
	}
	seen["the traces"] = traces()

	// Each place must show one of the errors. Otherwise it could be free of secrets only because it is empty.
	for place, expected := range map[string]string{
		"the CLI": "upload", "the API": "cut off", "the ledger": "upload", "the metrics": "statemill_publish_holds_total", "the logs": "upload", "the traces": "upload",
	} {
		if !strings.Contains(seen[place], expected) {
			t.Errorf("there is no %q in %s: %.3000s", expected, place, seen[place])
		}
		for _, hidden := range []string{secret, platformtest.SignedPath, platformtest.Token, stack.AdminToken, token} {
			if at := strings.Index(seen[place], hidden); at >= 0 {
				t.Errorf("%s is in %s: %.400s", hidden, place, seen[place][max(at-200, 0):])
			}
		}
	}
}

// streamMessages returns the text of every message in the streams that statemill itself writes.
func streamMessages(t *testing.T, conn *nats.Conn) string {
	t.Helper()
	js, err := jetstream.New(conn)
	stack.Must(t, err)
	var all strings.Builder
	streams := js.ListStreams(t.Context())
	for info := range streams.Info() {
		if slices.Contains(info.Config.Subjects, "statemill.persist.>") {
			continue
		}
		stream, err := js.Stream(t.Context(), info.Config.Name)
		stack.Must(t, err)
		// The publisher keeps replacing its cursor, which moves it to the end of its stream. Asking
		// for the next message until there is none finds it, and reading up to a fixed end may not.
		for next := uint64(1); ; {
			msg, err := stream.GetMsg(t.Context(), next, jetstream.WithGetMsgSubject(">"))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			stack.Must(t, err)
			fmt.Fprintln(&all, msg.Subject, msg.Header, string(msg.Data))
			next = msg.Sequence + 1
		}
	}
	stack.Must(t, streams.Err())
	return all.String()
}
