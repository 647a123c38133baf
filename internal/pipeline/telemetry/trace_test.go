package telemetry_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/protobuf/proto"

	"github.com/statemill/statemill/internal/pipeline/telemetry"
	"github.com/statemill/statemill/internal/store/record"
	"github.com/statemill/statemill/pkg/events"
)

var version = record.Version{Workspace: events.Workspace{Org: "acme", Name: "prod"}, ID: "v-1", Serial: 7, Size: 1234}

// newTracer returns a tracer that exports to a handler. The exporter reads its settings from the
// environment, so tests that call this cannot be parallel.
func newTracer(t *testing.T, log *zap.Logger, handler http.HandlerFunc) *telemetry.Tracer {
	t.Helper()
	receiver := httptest.NewServer(handler)
	t.Cleanup(receiver.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", receiver.URL)
	tracer, err := telemetry.NewTracer(t.Context(), log)
	if err != nil {
		t.Fatal(err)
	}
	return tracer
}

// export records one span with a tracer of its own, as a separate process would, and returns what arrives.
func export(t *testing.T, stage record.Stage, v record.Version, start time.Time, failure error) *trace.Span {
	t.Helper()
	bodies := make(chan []byte, 1)
	tracer := newTracer(t, zap.NewNop(), func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	})
	tracer.Record(stage, v, start, failure)
	tracer.Close()
	var request collector.ExportTraceServiceRequest
	if len(bodies) == 0 || proto.Unmarshal(<-bodies, &request) != nil {
		t.Fatal("Close did not send the span")
	}
	return request.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()[0]
}

func TestSpansOfOneVersionJoinOneTraceInAnyOrder(t *testing.T) {
	render := export(t, record.StageRender, version, time.Now(), nil)
	again := export(t, record.StageRender, version, time.Now(), nil)
	root := export(t, record.StageIngest, version, time.Now(), nil)
	if len(root.GetParentSpanId()) > 0 || bytes.Equal(render.GetSpanId(), again.GetSpanId()) {
		t.Errorf("want a root with no parent, and two distinct renders:\n%v\n%v\n%v", root, render, again)
	}
	for _, span := range []*trace.Span{render, again} {
		if !bytes.Equal(span.GetTraceId(), root.GetTraceId()) || !bytes.Equal(span.GetParentSpanId(), root.GetSpanId()) {
			t.Errorf("%v\nis not a child of\n%v", span, root)
		}
	}

	otherID, otherWorkspace := version, version
	otherID.ID, otherWorkspace.Workspace.Name = "v-2", "staging"
	for _, other := range []record.Version{otherID, otherWorkspace} {
		if bytes.Equal(export(t, record.StageIngest, other, time.Now(), nil).GetTraceId(), root.GetTraceId()) {
			t.Errorf("%s@%s shares the trace", other.Workspace, other.ID)
		}
	}
}

func TestASpanDescribesTheVersionAndTheFailure(t *testing.T) {
	start := time.Unix(1_000_000, 0)
	span := export(t, record.StagePublish, version, start, errors.New("refused"))
	got := map[string]string{}
	for _, a := range span.GetAttributes() {
		got[a.GetKey()] = a.GetValue().GetStringValue()
		if number := a.GetValue().GetIntValue(); number != 0 {
			got[a.GetKey()] = strconv.FormatInt(number, 10)
		}
	}
	want := map[string]string{"statemill.workspace": "acme/prod", "statemill.version": "v-1", "statemill.serial": "7", "statemill.size": "1234"}
	if span.GetName() != "publish" || span.GetStartTimeUnixNano() != uint64(start.UnixNano()) || !maps.Equal(got, want) {
		t.Errorf("got %v", span)
	}
	if status := span.GetStatus(); status.GetCode() != trace.Status_STATUS_CODE_ERROR || status.GetMessage() != "refused" {
		t.Errorf("a failure has the status %v", status)
	}
	if status := export(t, record.StagePublish, version, start, nil).GetStatus(); status.GetCode() == trace.Status_STATUS_CODE_ERROR {
		t.Errorf("a success has the status %v", status)
	}
}

func TestARefusedExportIsLogged(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	tracer := newTracer(t, zap.New(core), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) })
	tracer.Record(record.StageIngest, version, time.Now(), nil)
	tracer.Close()
	if logs.FilterMessage("cannot send traces").Len() == 0 {
		t.Errorf("the log has %v", logs.All())
	}
}

func TestANilTracerDoesNotPanic(t *testing.T) {
	t.Parallel()
	var tracer *telemetry.Tracer
	tracer.Record(record.StageIngest, version, time.Now(), nil)
	tracer.Close()
}
