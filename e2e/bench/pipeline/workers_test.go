//go:build e2e

package pipeline_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/ledger"
	"github.com/statemill/statemill/internal/ledger/ledgertest"
)

// BenchmarkRenderWorkers times render processes of one thread each, on a queue that is already full.
// NATS shares the machine with them.
func BenchmarkRenderWorkers(b *testing.B) {
	for _, workers := range []int{1, 2} {
		b.Run(fmt.Sprint(workers), func(b *testing.B) {
			s := start(b, true)
			s.Render.Stop()
			s.Publish.Stop()
			stack.Must(b, s.postAll(newLoad(1), func(int, int) time.Time { return time.Time{} }))
			s.Env = append(s.Env, "GOMAXPROCS=1")
			begin, renders := time.Now(), make([]*stack.Process, workers)
			for i := range renders {
				renders[i] = s.Start("render")
			}
			client := s.Client()
			ledgertest.Eventually(b, "the queue is empty", func() bool {
				status, err := client.Status(b.Context())
				return err == nil && slices.ContainsFunc(status.Queues, func(q api.Backlog) bool { return q.Queue == string(ledger.Live) && q.Jobs == 0 })
			})
			b.ReportMetric(workspaces*each/time.Since(begin).Seconds(), "versions/s")
			var cpu time.Duration
			for _, p := range renders {
				p.Stop()
				cpu += p.CPU()
			}
			b.ReportMetric(cpu.Seconds()*1000/(workspaces*each), "CPU-ms/version")
		})
	}
}
