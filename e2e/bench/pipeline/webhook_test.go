//go:build e2e

package pipeline_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
)

// BenchmarkWebhook times each version from when its POST was due until a receiver has its event. The versions are published too.
func BenchmarkWebhook(b *testing.B) {
	const perSecond, rounds = 20, 24
	type call struct {
		api.Event
		at time.Time
	}
	calls := make(chan call, 2*workspaces*rounds)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		c := call{at: time.Now()}
		if err := json.NewDecoder(r.Body).Decode(&c.Event); err != nil || c.Data.Changes == nil {
			b.Errorf("got %+v: %v", c.Event, err)
		}
		calls <- c
	}))
	defer receiver.Close()
	s, l := start(b, stack.Options{}), newLoad(0)
	s.CLI("webhooks", "create", "bench", "--url", receiver.URL, "--workspaces", "*")
	numbers := map[string]int{}
	for w := range l {
		l[w], numbers[name(w)] = l[w][:rounds], w
	}
	begin := time.Now()
	due := func(w, n int) time.Time { return begin.Add(time.Duration(n*workspaces+w) * time.Second / perSecond) }
	stack.Must(b, s.postAll(l, due))
	var latencies []time.Duration
	for range workspaces * rounds {
		c := <-calls
		latencies = append(latencies, c.at.Sub(due(numbers[c.Data.Workspace.String()], int(c.Data.Version.Serial))))
	}
	slices.Sort(latencies)
	b.ReportMetric(percentile(latencies, 50), "p50-ms")
	b.ReportMetric(percentile(latencies, 99), "p99-ms")
}
