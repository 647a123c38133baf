package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/statemill/statemill/internal/store/record"
)

// Tracer sends one trace for each version, with a span for each stage's work on it. A nil Tracer
// sends nothing.
//
// The trace's ID comes from the version's name. So no context has to travel through the queues, and
// a render or a publish weeks later joins the same trace.
type Tracer struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
}

// NewTracer exports by OTLP over HTTP, as OpenTelemetry's own OTEL_* variables say.
func NewTracer(ctx context.Context, log *zap.Logger) (*Tracer, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot send traces", zap.Error(err)) }))
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "statemill")), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(service), sdk.WithIDGenerator(versionIDs{}))
	return &Tracer{provider: provider, tracer: provider.Tracer("statemill")}, nil
}

// Close sends what is buffered, and gives up after a moment.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}

// Record sends a span that began at start and ends now. Ingest's span is the parent of the others.
func (t *Tracer) Record(stage record.Stage, v record.Version, start time.Time, failure error) {
	if t == nil {
		return
	}
	digest := sha256.Sum256([]byte(v.Workspace.String() + "@" + v.ID))
	root := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(digest[:16]), SpanID: trace.SpanID(digest[16:24]), TraceFlags: trace.FlagsSampled, Remote: true,
	})
	ctx := trace.ContextWithSpanContext(context.Background(), root)
	if stage == record.StageIngest {
		ctx = context.WithValue(context.Background(), versionIDs{}, root)
	}
	_, span := t.tracer.Start(ctx, string(stage), trace.WithTimestamp(start), trace.WithAttributes(
		attribute.Stringer("statemill.workspace", v.Workspace),
		attribute.String("statemill.version", v.ID),
		attribute.Int64("statemill.serial", int64(v.Serial)),
		attribute.Int64("statemill.size", v.Size),
	))
	if failure != nil {
		span.SetStatus(codes.Error, failure.Error())
	}
	span.End()
}

// versionIDs gives a root span the IDs that Record put in its context.
type versionIDs struct{}

func (key versionIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	root, _ := ctx.Value(key).(trace.SpanContext)
	return root.TraceID(), root.SpanID()
}

func (versionIDs) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}
