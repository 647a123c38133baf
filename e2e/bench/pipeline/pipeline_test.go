//go:build e2e

package pipeline_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/statemill/statemill/e2e/stack"
	"github.com/statemill/statemill/internal/api"
	"github.com/statemill/statemill/internal/fixtures/fleet"
	"github.com/statemill/statemill/internal/server/wiring"
)

func BenchmarkThroughput(b *testing.B) {
	l := newLoad(1)
	figures := start(b, stack.Options{}).throughput(l)
	for name, opts := range map[string]stack.Options{"with-index-%": {Env: []string{"STATEMILL_INDEX=true"}}, "with-key-%": {Encrypted: true}} {
		figures[name] = 100 * start(b, opts).throughput(l)["versions/s"] / figures["versions/s"]
	}
	for unit, value := range figures {
		b.ReportMetric(value, unit)
	}
}

// throughput stops the server.
func (s bench) throughput(l load) map[string]float64 {
	latencies := s.run(l, 0)
	versions := float64(len(latencies))
	figures := map[string]float64{
		"versions/s": versions / latencies[len(latencies)-1].Seconds(), "peak-MiB": s.Ingest.PeakMiB(),
		"API-calls/version": float64(s.Platform.Requests().API) / versions,
	}
	s.Ingest.Stop()
	figures["CPU-ms/version"] = s.Ingest.CPU().Seconds() * 1000 / versions

	var raw, stored int64
	for _, states := range l {
		for _, state := range states {
			raw += int64(len(state))
		}
	}
	stack.Must(s.b, filepath.WalkDir(s.Dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == wiring.IndexFile {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			stored += info.Size()
		}
		return err
	}))
	figures["stored-%"] = 100 * float64(stored) / float64(raw)
	return figures
}

func BenchmarkLatency(b *testing.B) {
	// The live load outlasts the reading of the files, and so meets their loading and rendering too.
	const perSecond, history = 50, 5000
	dir := b.TempDir()
	for n := range history {
		path := filepath.Join(dir, "old", fmt.Sprint("ws-", n%200), fmt.Sprintf("terraform.tfstate.%d.backup", 1_600_000_000+n))
		stack.Must(b, os.MkdirAll(filepath.Dir(path), 0o700))
		stack.Must(b, os.WriteFile(path, fleet.State{Instances: instances, Seed: uint64(n % 200), Serial: uint64(n)}.Bytes(), 0o600))
	}
	syscall.Sync() // Those files are not the server's to wait for.
	quiet, busy := newLoad(1), newLoad(1+each)
	s := start(b, stack.Options{})
	alone := s.run(quiet, perSecond)
	backfill := s.Command("backfill", "dir", dir, "--wait")
	stack.Must(b, backfill.Start())
	ended := make(chan error, 1)
	go func() { ended <- backfill.Wait() }()
	beside := s.run(busy, perSecond)
	if len(ended) > 0 {
		b.Fatalf("the backfill ended before the live load did: %v", <-ended)
	}
	stack.Must(b, backfill.Process.Kill())
	<-ended
	b.ReportMetric(percentile(alone, 50), "p50-ms")
	b.ReportMetric(percentile(alone, 99), "p99-ms")
	b.ReportMetric(percentile(beside, 50), "backfill-p50-ms")
	b.ReportMetric(percentile(beside, 99), "backfill-p99-ms")
}

func BenchmarkHugeState(b *testing.B) {
	path := filepath.Join(b.TempDir(), "huge.tfstate")
	file, err := os.Create(path)
	stack.Must(b, err)
	stack.Must(b, fleet.State{Instances: 210_000, Serial: 1}.Write(file))
	stack.Must(b, file.Close())
	for _, split := range []bool{false, true} {
		b.Run(map[bool]string{false: "serve", true: "stages"}[split], func(b *testing.B) {
			s := start(b, stack.Options{Split: split})
			state, err := os.Open(path)
			stack.Must(b, err)
			begin := time.Now()
			stack.Must(b, s.post(name(0), state))
			v := s.Await(name(0), api.Latest, stack.Published)
			if got := s.Platform.Versions(name(0))[0]; !v.Publish.WithJSON || int64(len(got.Raw)) != v.Size {
				b.Fatalf("the platform has %d of %d bytes: %+v", len(got.Raw), v.Size, v.Publish)
			}
			b.ReportMetric(time.Since(begin).Seconds(), "s")
			b.ReportMetric(float64(v.Size)/1e6, "MB")
			b.ReportMetric(s.Render.PeakMiB()*(1<<20)/float64(v.Size), "peak/size")
			if split {
				b.ReportMetric(s.Ingest.PeakMiB(), "ingest-MiB")
				b.ReportMetric(s.Publish.PeakMiB(), "publish-MiB")
			}
		})
	}
}
