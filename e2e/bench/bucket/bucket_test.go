//go:build e2e

package bucket_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/s3test"
	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/helpers/retry"
	"github.com/statemill/statemill/internal/store/ledger/ledgertest"
)

// delay is the mean of what the proxy adds to a request. A round trip is that long.
const delay = 40 * time.Millisecond

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func roundTrips(do func()) float64 { return float64(timed(do)) / float64(delay) }

func (s installation) list(rows int, args ...string) {
	if got := strings.Count(s.CLI(append(args, "--json")...), "\n"); got != rows {
		s.t.Fatalf("%s gave %d rows, want %d", args, got, rows)
	}
}

// BenchmarkBucket runs the stage programs on a cluster of three NATS servers. The index runs too,
// except during the backfills.
func BenchmarkBucket(b *testing.B) {
	s, figures := install(b, s3test.Start(b), stack.Options{Clustered: true, Indexed: true}), map[string]float64{}
	const prod, rows, writes = "acme/prod", 100, 20
	s.addWorkspaces(1, rows)
	s.pin(prod)
	for serial := range rows - writes {
		s.write(prod, typical(serial))
	}
	s.settle()
	s.Delay(delay)

	// Nothing else asks the server anything meanwhile.
	figures["requests/version"] = float64(len(s.During(func() {
		for n := range writes {
			state := typical(rows + n)
			figures["write-round-trips"] += roundTrips(func() { s.write(prod, state) }) / writes
			time.Sleep(16 * delay)
		}
	}).Requests)) / writes
	s.settle()
	figures["status-round-trips"] = roundTrips(func() { s.list(rows, "status") })
	figures["versions-connections"] = float64(s.During(func() {
		figures["versions-round-trips"] = roundTrips(func() { s.list(rows, "versions", prod) })
	}).Connections)

	s.Index.Stop()
	const versions = 600
	figures["backfill/s"] = s.backfill("alone", versions)
	ctx, stop := context.WithCancel(b.Context())
	var live sync.WaitGroup
	live.Go(func() {
		for serial := 2 * rows; retry.Sleep(ctx, time.Second/2) == nil; serial++ {
			s.write(prod, typical(serial))
		}
	})
	figures["backfill-beside-live/s"] = s.backfill("beside", versions)
	stop()
	live.Wait()
	figures["backfill-beside-live-%"] = 100 * figures["backfill-beside-live/s"] / figures["backfill/s"]
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}

// backfill returns the versions a second, from the command's start until all are rendered.
func (s installation) backfill(org string, versions int) float64 {
	dir := s.t.TempDir()
	for n := range versions {
		path := filepath.Join(dir, org, fmt.Sprint("ws-", n%20), fmt.Sprintf("terraform.tfstate.%d.backup", 1_600_000_000+n))
		stack.Must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
		stack.Must(s.t, os.WriteFile(path, fleet.State{Instances: 100, Seed: uint64(n % 20), Serial: uint64(n)}.Bytes(), 0o600))
	}
	defer s.settle()
	return float64(versions) / timed(func() { s.CLI("backfill", "dir", dir, "--wait") }).Seconds()
}

// BenchmarkIdleBucket counts six minutes of requests, with the probes and scrapes of every ten seconds.
func BenchmarkIdleBucket(b *testing.B) {
	const minutes = 6
	s := install(b, s3test.Start(b), stack.Options{Clustered: true, Indexed: true})
	s.write("acme/prod", ledgertest.State("lineage", 1, "value"))
	s.settle()
	s.probe()
	time.Sleep(15 * time.Second)
	traffic := s.During(func() {
		for range 6 * minutes {
			s.probe()
			time.Sleep(10 * time.Second)
		}
	})
	b.ReportMetric(float64(len(traffic.Requests))/minutes, "requests/minute")
}

func BenchmarkManyWorkspacesInABucket(b *testing.B) {
	s, stored := install(b, s3test.Start(b), stack.Options{Clustered: true}), 0
	for _, workspaces := range []int{1000, 10_000} {
		s.Delay(0)
		s.addWorkspaces(stored, workspaces)
		stored = workspaces
		s.Delay(delay)
		b.ReportMetric(timed(func() { s.list(workspaces, "status") }).Seconds(), fmt.Sprintf("s/status-of-%d", workspaces))
	}
}
