//go:build e2e

// Package backfill_test measures a backfill from the stand-in platform, which shares the machine with it.
package backfill_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/pipeline/backfill"
	"github.com/statemill/statemill/internal/terraform/platform/platformtest"
)

// seeded returns a server, and a platform with that many versions of 100 instances, 50 to a workspace.
func seeded(b *testing.B, versions int, opts platformtest.Options) *stack.Stack {
	s := stack.Run(b, stack.Options{Platform: opts})
	s.CacheFleetSchemas()
	for n := range versions {
		name, serial := fmt.Sprint("acme/old-", n/50), n%50+1
		if serial == 1 {
			s.Platform.CreateWorkspace(name)
		}
		s.Platform.Seed(name, platformtest.Past{
			Serial: int64(serial), CreatedAt: time.Unix(1.6e9+int64(n), 0), Run: fmt.Sprint("run-", n),
			State: fleet.State{Instances: 100, Seed: uint64(n / 50), Serial: uint64(serial)}.Bytes,
		})
	}
	return s
}

// timed runs a backfill until all is rendered, and returns its seconds.
func timed(b *testing.B, s *stack.Stack, versions, rate int) float64 {
	start := time.Now()
	out := s.CLI("backfill", "platform", "acme", "--wait", "--json", fmt.Sprint("--rate=", rate))
	seconds := time.Since(start).Seconds()
	var summary backfill.Summary
	if err := json.Unmarshal([]byte(out), &summary); err != nil || summary.Fidelity["inferred"] != versions {
		b.Fatalf("not every version is rendered: %s", out)
	}
	return seconds
}

func BenchmarkWithNoRateLimit(b *testing.B) {
	for _, versions := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(versions, " versions"), func(b *testing.B) {
			s := seeded(b, versions, platformtest.Options{})
			b.ReportMetric(float64(versions)/timed(b, s, versions, 0), "versions/s")
			b.ReportMetric(s.Ingest.PeakMiB(), "serve-MiB")
			s.Ingest.Stop()
			b.ReportMetric(s.Ingest.CPU().Seconds()*1000/float64(versions), "serve-CPU-ms/version")
		})
	}
}

func BenchmarkWithTheRateLimit(b *testing.B) {
	const versions, rate = 1000, 20
	s := seeded(b, versions, platformtest.Options{RateLimit: 30})
	seconds, requests := timed(b, s, versions, rate), float64(s.Platform.Requests().API)
	b.ReportMetric(100*requests/seconds/rate, "%-of-rate")
	b.ReportMetric(requests/versions, "requests/version")
	b.ReportMetric(float64(s.Platform.Requests().Limited), "refused")
}
