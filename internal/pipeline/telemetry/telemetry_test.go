package telemetry_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/statemill/statemill/internal/pipeline/telemetry"
)

func expect(t *testing.T, handler http.Handler, path string, status int, text string) (body string) {
	t.Helper()
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	if reply.Code != status || !strings.Contains(reply.Body.String(), text) {
		t.Errorf("%s: got %d %.300s, want %d with %q", path, reply.Code, reply.Body, status, text)
	}
	return reply.Body.String()
}

func TestOnlyReadinessFollowsTheDependencies(t *testing.T) {
	t.Parallel()
	var outage *telemetry.NotReady
	core, logs := observer.New(zap.WarnLevel)
	handler := telemetry.Handler(telemetry.NewRegistry(), func(context.Context) *telemetry.NotReady { return outage }, zap.New(core), nil)
	expect(t, handler, "/readyz", http.StatusOK, "ok")

	outage = &telemetry.NotReady{Reason: "the blob store cannot be read", Cause: errors.New("the private bucket is down")}
	expect(t, handler, "/healthz", http.StatusOK, "ok")
	expect(t, handler, "/metrics", http.StatusOK, "go_goroutines")
	body := expect(t, handler, "/readyz", http.StatusServiceUnavailable, "not ready: the blob store cannot be read")
	if strings.Contains(body, "bucket") || logs.FilterField(zap.Error(outage.Cause)).Len() != 1 {
		t.Errorf("want the cause in the log only; the reply is %q, and the log %v", body, logs.All())
	}

	outage = nil
	expect(t, handler, "/readyz", http.StatusOK, "ok")
}

func TestAReadinessCheckThatHangsFails(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		hang := func(ctx context.Context) *telemetry.NotReady {
			<-ctx.Done()
			return &telemetry.NotReady{Reason: "no answer", Cause: ctx.Err()}
		}
		expect(t, telemetry.Handler(prometheus.NewRegistry(), hang, zap.NewNop(), nil), "/readyz", http.StatusServiceUnavailable, "not ready")
	})
}

func TestMetricsComeFromTheGivenRegistry(t *testing.T) {
	t.Parallel()
	registry := telemetry.NewRegistry()
	promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: "test_total"}).Add(3)
	expect(t, telemetry.Handler(registry, nil, zap.NewNop(), nil), "/metrics", http.StatusOK, "\ntest_total 3\n")
}

func TestOtherPathsAreNeitherCleanedNorRedirected(t *testing.T) {
	t.Parallel()
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "next got %s.", r.URL.Path) })
	handler := telemetry.Handler(prometheus.NewRegistry(), nil, zap.NewNop(), echo)
	for _, path := range []string{"/", "/v1//status", "/v1/../healthz", "/metrics/"} {
		expect(t, handler, path, http.StatusOK, "next got "+path+".")
	}
}

func TestTheLoggerKeepsToItsLevelAndFormat(t *testing.T) {
	t.Parallel()
	write := func(asJSON bool) []byte {
		var out bytes.Buffer
		log := telemetry.NewLogger(&out, zap.InfoLevel, asJSON)
		log.Debug("hidden")
		log.Info("shown", zap.Duration("took", 1500*time.Millisecond))
		return out.Bytes()
	}
	var line struct{ Level, TS, Msg, Took string }
	if err := json.Unmarshal(write(true), &line); err != nil || line.Level != "info" || line.Msg != "shown" || line.Took != "1.5s" {
		t.Errorf("as JSON: %+v, %v", line, err)
	}
	if _, err := time.Parse("2006-01-02T15:04:05.000Z0700", line.TS); err != nil {
		t.Error(err)
	}
	if text := write(false); !bytes.Contains(text, []byte("\tinfo\tshown\t")) || bytes.Contains(text, []byte("hidden")) {
		t.Errorf("as text: %s", text)
	}
}
