//go:build e2e

package pipeline_test

import (
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
	"github.com/statemill/statemill/internal/store/queue"
)

// BenchmarkRenderWorker times a render process of one thread, on a queue that is already full.
// NATS shares the machine with it.
func BenchmarkRenderWorker(b *testing.B) {
	l := newLoad(1)
	s := start(b, stack.Options{Split: true})
	s.Render.Stop()
	s.Publish.Stop()
	stack.Must(b, s.postAll(l, func(int, int) time.Time { return time.Time{} }))
	s.Env = append(s.Env, "GOMAXPROCS=1")
	begin, render, client := time.Now(), s.Start("render"), s.Client()
	ledgertest.Eventually(b, "the queue is empty", func() bool {
		status, err := client.Status(b.Context())
		return err == nil && slices.ContainsFunc(status.Queues, func(q api.Backlog) bool { return q.Queue == string(queue.Live) && q.Jobs == 0 })
	})
	rate := workspaces * each / time.Since(begin).Seconds()
	render.Stop()
	b.ReportMetric(rate, "versions/s")
	b.ReportMetric(render.CPU().Seconds()*1000/(workspaces*each), "CPU-ms/version")
}
