package service_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/statemill/statemill/e2e/stack"
)

func TestOneTraceFollowsAVersionThroughTheThreePrograms(t *testing.T) {
	t.Parallel()
	var spans sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collector.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = proto.Unmarshal(body, &export)
		}
		if err != nil {
			t.Error(err)
		}
		for _, resource := range export.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				for _, span := range scope.GetSpans() {
					spans.Store(span.GetName(), span)
				}
			}
		}
	}))
	defer receiver.Close()
	s := stack.Run(t, stack.Options{Split: true, Env: []string{"STATEMILL_PUBLISH=acme", "STATEMILL_TRACES=true", "OTEL_EXPORTER_OTLP_ENDPOINT=" + receiver.URL}})
	s.Platform.CreateWorkspace(workspace)
	s.CLI("push", workspace, s.File(state(1, "value")), "--wait")
	for _, process := range []*stack.Process{s.Ingest, s.Render, s.Publish} {
		process.Stop()
	}

	span := func(name string) *trace.Span {
		found, ok := spans.Load(name)
		if !ok {
			t.Fatalf("there is no %s span", name)
		}
		return found.(*trace.Span)
	}
	root := span("ingest")
	for _, name := range []string{"render", "publish"} {
		got, want := fmt.Sprintf("%x/%x", span(name).GetTraceId(), span(name).GetParentSpanId()), fmt.Sprintf("%x/%x", root.GetTraceId(), root.GetSpanId())
		if got != want || len(root.GetParentSpanId()) > 0 {
			t.Errorf("the %s span is beneath %s, want the root %s", name, got, want)
		}
	}
}
