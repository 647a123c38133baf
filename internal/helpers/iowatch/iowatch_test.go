package iowatch_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/statemill/statemill/internal/helpers/iowatch"
)

const limit = time.Minute

// slowBody takes delay over each byte, and fails like an HTTP body when its request is cancelled.
type slowBody struct {
	ctx    context.Context
	delay  time.Duration
	closed bool
}

func (b *slowBody) Read([]byte) (int, error) {
	select {
	case <-time.After(b.delay):
		return 1, nil
	case <-b.ctx.Done():
		return 0, context.Cause(b.ctx)
	}
}

func (b *slowBody) Close() error {
	b.closed = true
	return nil
}

func TestAnUploadIsCancelledOnlyOnceItStopsBeingRead(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, watchdog := iowatch.Start(t.Context(), "the server", limit)
		defer watchdog.Stop()
		if _, err := io.CopyN(io.Discard, watchdog.Upload(&slowBody{ctx: ctx, delay: limit - 1}), 10); err != nil {
			t.Fatal(err)
		}
		lastRead := time.Now()
		<-ctx.Done()
		if cause := context.Cause(ctx); time.Since(lastRead) != limit || cause.Error() != "the server was silent for 1m0s" {
			t.Errorf("got %v after %s", cause, time.Since(lastRead))
		}
	})
}

func TestADownloadCountsOnlyTheTimeInsideARead(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, watchdog := iowatch.Start(t.Context(), "the server", limit)
		source := &slowBody{ctx: ctx, delay: limit - 1}
		body := watchdog.Download(source)
		defer body.Close()
		for range 2 {
			time.Sleep(2 * limit)
			if _, err := body.Read(make([]byte, 1)); err != nil {
				t.Fatalf("a slow caller got %v", err)
			}
		}
		source.delay = limit + 1
		if _, err := body.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "silent") {
			t.Errorf("a stalled read got %v", err)
		}
	})
}

func TestClosingADownloadReleasesTheBodyAndTheContext(t *testing.T) {
	t.Parallel()
	ctx, watchdog := iowatch.Start(t.Context(), "the server", time.Hour)
	source := &slowBody{ctx: ctx}
	if err := watchdog.Download(source).Close(); err != nil || !source.closed || !errors.Is(context.Cause(ctx), context.Canceled) {
		t.Errorf("got %v, with the body closed: %v, and the context ended by %v", err, source.closed, context.Cause(ctx))
	}
}

func TestErrorRecorderKeepsAFailureButNotEOF(t *testing.T) {
	t.Parallel()
	for want, source := range map[error]io.Reader{nil: strings.NewReader("text"), io.ErrClosedPipe: iotest.ErrReader(io.ErrClosedPipe)} {
		recorder := &iowatch.ErrorRecorder{Reader: source}
		if _, err := io.ReadAll(recorder); !errors.Is(err, want) || !errors.Is(recorder.Err, want) {
			t.Errorf("returned %v and recorded %v, want %v", err, recorder.Err, want)
		}
	}
}
